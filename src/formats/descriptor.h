// An open file, closed with its owner.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/error.h"

namespace pagoda {

class Descriptor {
 public:
  Descriptor(std::filesystem::path path, int flags)
      : path_(std::move(path)), number_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    check(number_ >= 0);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int get() const { return number_; }

  // After a system call on the file: throws an Error that names the file and `errno`, unless the call succeeded.
  void check(bool succeeded) const {
    if (!succeeded) throw Error("{}: {}", path_.string(), std::strerror(errno));
  }

 private:
  std::filesystem::path path_;
  int number_;
};

}  // namespace pagoda
