// The `usage` command: tokens by user and day.
#pragma once

namespace CLI {
class App;
}

namespace pagoda {

void add_usage_command(CLI::App& app);

}  // namespace pagoda
