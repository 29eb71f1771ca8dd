// Words for what is wrong with a model's file.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace pagoda {

// Any bytes in quotes, with control characters escaped and U+FFFD for what is not UTF-8.
std::string in_quotes(std::string_view text);

// Text from a file or a server, in quotes and shortened so that it fits in a one-line message.
std::string excerpt(std::string_view text);

// Throws an Error if `content` is what a failed download leaves in place of a file: nothing, a Git LFS pointer or a
// web page.
void refuse_placeholder(const std::filesystem::path& path, std::string_view content);

// As `read_text_file`, for one that may be such a placeholder.
std::string read_downloaded_text(const std::filesystem::path& path);

}  // namespace pagoda
