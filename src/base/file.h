// Reading small files whole.
#pragma once

#include <filesystem>
#include <string>

namespace pagoda {

// The file's text without a byte-order mark. Throws an Error that names the file and the cause.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace pagoda
