// Where a model's files are: on this machine, or on the hub, of which only headers are fetched.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "formats/mapped_file.h"

namespace pagoda {

class WeightsFile {
 public:
  virtual ~WeightsFile() = default;

  virtual const std::filesystem::path& path() const = 0;
  virtual uint64_t size_bytes() const = 0;

  // At least `bytes` from `offset` on, unless the file ends first. They stay valid as long as this object.
  virtual std::string_view read(uint64_t offset, uint64_t bytes) = 0;

  virtual const MappedFile* mapped() const = 0;  // null if the file is not on this machine
};

// Errors name the file and the cause. A folder must outlive the files that it opens.
class Folder {
 public:
  virtual ~Folder() = default;

  virtual const std::filesystem::path& path() const = 0;
  virtual bool has(std::string_view name) const = 0;
  virtual std::string read_text(std::string_view name) const = 0;  // of a JSON file
  virtual std::unique_ptr<WeightsFile> open(std::string_view name) const = 0;
};

std::unique_ptr<Folder> local_folder(std::filesystem::path path);

}  // namespace pagoda
