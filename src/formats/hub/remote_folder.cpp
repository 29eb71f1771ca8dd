#include "formats/hub/remote_folder.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/units.h"

namespace pagoda::hub {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxHeaderBytes = 256 << 20;
constexpr uint64_t kFirstBytes = 8;  // every header has so many, and a safetensors file's length is in them

class RangedFile final : public WeightsFile {
 public:
  RangedFile(Repository& repository, const std::string& commit, std::string_view name)
      : repository_(repository), commit_(commit), name_(name), path_(fs::path(repository.name()) / name) {
    FilePart first = repository_.read_part(commit_, name_, 0, kFirstBytes);
    size_bytes_ = first.file_bytes;
    parts_.push_back(std::move(first.bytes));
  }

  const fs::path& path() const override { return path_; }
  uint64_t size_bytes() const override { return size_bytes_; }
  const MappedFile* mapped() const override { return nullptr; }

  std::string_view read(uint64_t offset, uint64_t bytes) override {
    bytes = std::min(bytes, size_bytes_ - std::min(offset, size_bytes_));
    if (bytes == 0) return {};
    if (offset == 0 && bytes <= parts_.front().size()) return parts_.front();
    fetched_bytes_ += bytes;
    if (fetched_bytes_ > kMaxHeaderBytes) {
      throw Error("{}: the header is over the limit of {}", path_.string(), format_bytes(kMaxHeaderBytes));
    }
    const std::string& part = parts_.emplace_back(repository_.read_part(commit_, name_, offset, bytes).bytes);
    if (part.size() < bytes) throw NetworkError("the hub sent less of {} than it announced", name_);
    return part;
  }

 private:
  Repository& repository_;
  const std::string& commit_;
  std::string name_;
  fs::path path_;
  uint64_t size_bytes_ = 0;
  uint64_t fetched_bytes_ = 0;
  std::deque<std::string> parts_;
};

class RemoteFolder final : public Folder {
 public:
  RemoteFolder(std::shared_ptr<Repository> repository, Listing listing)
      : repository_(std::move(repository)), listing_(std::move(listing)), path_(repository_->name()) {}

  const fs::path& path() const override { return path_; }
  bool has(std::string_view name) const override { return listing_.files.contains(std::string(name)); }

  std::string read_text(std::string_view name) const override {
    const std::string key(name);
    if (!texts_.contains(key)) texts_[key] = repository_->read_json_text(listing_.commit, key);
    return texts_[key];
  }

  std::unique_ptr<WeightsFile> open(std::string_view name) const override {
    if (!has(name)) throw Error("the repository lacks {}, which is a part of the model", name);
    return std::make_unique<RangedFile>(*repository_, listing_.commit, name);
  }

 private:
  std::shared_ptr<Repository> repository_;
  Listing listing_;
  fs::path path_;
  mutable std::map<std::string, std::string> texts_;
};

}  // namespace

std::unique_ptr<Folder> remote_folder(std::shared_ptr<Repository> repository, Listing listing) {
  return std::make_unique<RemoteFolder>(std::move(repository), std::move(listing));
}

}  // namespace pagoda::hub
