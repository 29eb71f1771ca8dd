// Names for what shaped a page's bytes, so that the disk cache never gives one model another's pages.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace pagoda {

// A hash of the files' contents, in order. It reads them whole.
std::string identity_of(std::span<const std::filesystem::path> files);

}  // namespace pagoda
