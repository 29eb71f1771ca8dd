// The `inspect` command: what is inside a model, from its settings and headers.
#pragma once

namespace CLI {
class App;
}

namespace pagoda {

void add_inspect_command(CLI::App& app);

}  // namespace pagoda
