#include "cli/file_watch.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <tuple>

#include "base/error.h"

namespace pagoda {
namespace {

void report_lost_bytes(int /*signal*/) {
  constexpr std::string_view kLine =
      "pagoda: a model's file was cut short, or its disk failed, while it was being loaded; check it and start again\n";
  static std::atomic_flag reported;  // each of the threads that load may come here
  while (reported.test_and_set()) ::pause();
  std::ignore = write(STDERR_FILENO, kLine.data(), kLine.size());
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

FileWatch::FileWatch() {
  struct sigaction action{};
  action.sa_handler = report_lost_bytes;
  sigaction(SIGBUS, &action, &former_action_);
}

FileWatch::~FileWatch() { sigaction(SIGBUS, &former_action_, nullptr); }

void FileWatch::add(std::span<const std::filesystem::path> files) {
  for (const std::filesystem::path& file : files) stamps_.emplace(file, stamp_of(file));
}

void FileWatch::expect_no_change() const {
  for (const auto& [file, stamp] : stamps_) {
    if (stamp_of(file) != stamp)
      throw Error("{}: the file changed while it was being loaded; start again", file.string());
  }
}

// All zeros for a file that is gone.
FileWatch::Stamp FileWatch::stamp_of(const std::filesystem::path& file) {
  struct stat status{};
  stat(file.c_str(), &status);
  return {static_cast<int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace pagoda
