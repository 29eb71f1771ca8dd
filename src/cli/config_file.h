// The TOML file of `serve`.
#pragma once

#include <filesystem>

#include "cli/settings.h"

namespace pagoda {

// Relative paths in it start from its own folder. Errors, an unknown key among them, name the file and the line.
Source read_config_file(const std::filesystem::path& path);

}  // namespace pagoda
