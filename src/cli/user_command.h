// The `user` commands, which work on the data folder whether or not a daemon is running.
#pragma once

namespace CLI {
class App;
}

namespace pagoda {

void add_user_command(CLI::App& app);

}  // namespace pagoda
