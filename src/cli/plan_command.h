// The `plan` command: whether a model and its users fit in memory.
#pragma once

namespace CLI {
class App;
}

namespace pagoda {

void add_plan_command(CLI::App& app);

}  // namespace pagoda
