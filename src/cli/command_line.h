// The commands and their flags.
#pragma once

namespace pagoda {

// Returns the exit code. Any failure is one line on standard error, and 1.
int run_command_line(int argc, const char* const* argv);

}  // namespace pagoda
