#include "formats/folder.h"

#include <algorithm>

#include "formats/json_file.h"

namespace pagoda {
namespace {

namespace fs = std::filesystem;

class LocalFile final : public WeightsFile {
 public:
  explicit LocalFile(fs::path path) : file_(std::move(path)) {}

  const fs::path& path() const override { return file_.path(); }
  uint64_t size_bytes() const override { return file_.bytes().size(); }
  const MappedFile* mapped() const override { return &file_; }

  std::string_view read(uint64_t offset, uint64_t /*bytes*/) override {
    return file_.text().substr(std::min(offset, size_bytes()));
  }

 private:
  MappedFile file_;
};

class LocalFolder final : public Folder {
 public:
  explicit LocalFolder(fs::path path) : path_(std::move(path)) {}

  const fs::path& path() const override { return path_; }

  // A link to nowhere counts as present, so that opening it reports the fault.
  bool has(std::string_view name) const override {
    std::error_code failure;
    return fs::symlink_status(path_ / name, failure).type() != fs::file_type::not_found;
  }

  std::string read_text(std::string_view name) const override { return read_json_text(path_ / name); }

  std::unique_ptr<WeightsFile> open(std::string_view name) const override {
    return std::make_unique<LocalFile>(path_ / name);
  }

 private:
  fs::path path_;
};

}  // namespace

std::unique_ptr<Folder> local_folder(fs::path path) { return std::make_unique<LocalFolder>(std::move(path)); }

}  // namespace pagoda
