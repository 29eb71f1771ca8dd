#include "formats/hub/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "base/units.h"

namespace pagoda::hub {
namespace {

constexpr std::chrono::milliseconds kTerminalInterval{200};
constexpr std::chrono::milliseconds kLogInterval{5000};
constexpr uint64_t kQuickBytes = 16 << 20;  // a smaller file is not announced before it arrives

}  // namespace

Progress::Progress(std::string name, uint64_t done_bytes, std::optional<uint64_t> total_bytes)
    : name_(std::move(name)), total_bytes_(total_bytes), done_bytes_(done_bytes), is_terminal_(isatty(STDERR_FILENO)) {
  if (total_bytes_ > kQuickBytes) show();
}

Progress::~Progress() {
  show();
  if (is_terminal_) std::fputc('\n', stderr);
}

void Progress::update(uint64_t done_bytes) {
  if (done_bytes > done_bytes_) received_bytes_ += done_bytes - done_bytes_;
  done_bytes_ = done_bytes;
  if (Clock::now() - shown_ >= (is_terminal_ ? kTerminalInterval : kLogInterval)) show();
}

void Progress::show() {
  shown_ = Clock::now();
  std::string line = fmt::format("downloading {}: {}", name_, format_bytes(done_bytes_));
  if (total_bytes_ > 0U) {
    line += fmt::format(" of {} ({}%)", format_bytes(*total_bytes_), done_bytes_ * 100 / *total_bytes_);
  }
  if (const double seconds = std::chrono::duration<double>(shown_ - start_).count(); seconds >= 1) {
    line += fmt::format(", {}/s", format_bytes(static_cast<uint64_t>(received_bytes_ / seconds)));
  }
  std::fputs((is_terminal_ ? "\r" + line + "\x1b[K" : line + "\n").c_str(), stderr);
}

}  // namespace pagoda::hub
