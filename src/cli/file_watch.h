// Notices a model's file that is replaced, rewritten or cut while its weights load.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>

namespace pagoda {

// Reading a mapped file past its new end raises SIGBUS. While a watch exists, that ends the process with one line.
class FileWatch {
 public:
  FileWatch();
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  void add(std::span<const std::filesystem::path> files);

  // Throws an Error if a file is no longer as it was added. What was read may then be a mix of two models, or not the
  // model by whose hash the disk cache would know it.
  void expect_no_change() const;

 private:
  using Stamp = std::array<int64_t, 4>;
  static Stamp stamp_of(const std::filesystem::path& file);

  std::map<std::filesystem::path, Stamp> stamps_;
  struct sigaction former_action_{};
};

}  // namespace pagoda
