// Files for tests: the golden ones in the repository, and scratch ones that clean up after themselves.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.h"

namespace pagoda::test {

// The variable is for tests that were built on another machine.
inline std::filesystem::path golden(std::string_view name) {
  const char* moved = std::getenv("PAGODA_GOLDEN_DIR");
  return std::filesystem::path(moved ? moved : PAGODA_GOLDEN_DIR) / name;
}

class ScratchDir {
 public:
  ScratchDir() {
    std::string name = std::filesystem::temp_directory_path() / "pagoda-XXXXXX";
    PAGODA_CHECK(mkdtemp(name.data()) != nullptr);
    path_ = name;
  }
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;
  ~ScratchDir() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const {
    std::filesystem::path file = path_ / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace pagoda::test
