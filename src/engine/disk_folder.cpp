#include "engine/disk_folder.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <optional>
#include <system_error>

#include "base/error.h"

namespace pagoda {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWhole = ".kv";
constexpr std::string_view kUnfinished = ".kv-part";
constexpr size_t kIdDigits = 16;

// A folder's time of modification is coarse, so a change by another daemon may hide behind one of ours.
constexpr std::chrono::minutes kRescanPeriod{1};

std::string name_of(EntryId id, std::string_view ending = kWhole) {
  return fmt::format("{:0{}x}{}", static_cast<uint64_t>(id), kIdDigits, ending);
}

std::optional<EntryId> id_of(const std::string& name, std::string_view ending = kWhole) {
  uint64_t id = 0;
  std::from_chars(name.data(), name.data() + name.size(), id, 16);
  return name == name_of(EntryId{id}, ending) ? std::optional(EntryId{id}) : std::nullopt;
}

fs::file_time_type modified(const struct stat& status) {
  using namespace std::chrono;
  return file_clock::from_sys(sys_seconds(seconds(status.st_mtim.tv_sec)) + nanoseconds(status.st_mtim.tv_nsec));
}

}  // namespace

DiskFolder::DiskFolder(fs::path path, uint64_t cap_bytes) : path_(std::move(path)), cap_bytes_(cap_bytes) {
  std::error_code error;
  if (fs::create_directories(path_, error)) fs::permissions(path_, fs::perms::owner_all, error);
  if (!error && access(path_.c_str(), R_OK | W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error)
    throw Error("--kv-disk is {}: {}; name a folder that this user can write", path_.string(), error.message());
}

DiskFolder::Time DiskFolder::last_change() const {
  std::error_code ignored;
  return fs::last_write_time(path_, ignored);
}

// Tells our own changes from those of others.
template <class Change>
auto DiskFolder::change_folder(Change change) {
  struct Recorder {
    DiskFolder& folder;
    ~Recorder() { folder.known_change_ = folder.last_change(); }
  } const recorder{*this};
  if (last_change() != known_change_) scan_due_ = Time::min();
  return change();
}

void DiskFolder::refresh(const Finder& found) {
  const Time now = Time::clock::now();
  if (last_change() == known_change_ && now < scan_due_) return;
  known_change_ = last_change();
  scan_due_ = now + kRescanPeriod;
  scan(found);
  make_room(0, Time::max());
}

// Only files of ours count, by their name and their owner. No other is ever read or removed.
void DiskFolder::scan(const Finder& found) {
  std::map<std::string, File> before = std::exchange(files_, {});
  by_use_.clear();
  bytes_ = 0;
  const Time now = Time::clock::now();
  std::error_code error;
  for (fs::directory_iterator next(path_, error); !error && next != fs::directory_iterator(); next.increment(error)) {
    const std::string name = next->path().filename();
    struct stat status{};
    if (!id_of(name) && !id_of(name, kUnfinished)) continue;
    if (lstat(next->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid()) continue;

    File file{static_cast<uint64_t>(status.st_size), std::min(modified(status), now)};  // the clock may have gone back
    if (auto known = before.extract(name)) {
      file.layout = std::move(known.mapped().layout);
    } else if (auto header = id_of(name) ? read_entry_header(next->path(), file.bytes) : std::nullopt) {
      file.layout = {header->header_bytes(), header->pieces};
      found(*id_of(name), std::move(*header));
    }
    list(name, std::move(file));
  }
  for (const auto& [name, file] : before) lose(name);
}

void DiskFolder::renew(std::span<const EntryId> entries) {
  sequence_time_ = Time::clock::now();
  for (const EntryId id : entries) {
    const std::string name = name_of(id);
    if (!files_.contains(name)) continue;
    File file = unlist(name);
    file.used = time_of_use(file.layout.pieces);
    std::error_code ignored;
    fs::last_write_time(path_ / name, file.used, ignored);
    list(name, std::move(file));
  }
}

// A sequence is evicted from its end, as its start is of use without the rest.
DiskFolder::Time DiskFolder::time_of_use(std::span<const EntryHeader::Piece> pieces) const {
  return sequence_time_ - std::chrono::nanoseconds(pieces.empty() ? 0 : pieces.front().block);
}

void DiskFolder::write(EntryId id, EntryHeader header, std::span<const std::byte> data) {
  const Time used = time_of_use(header.pieces);
  if (!make_room(header.file_bytes(), used)) return lost_.push_back(id);
  const std::error_code error = store(id, header, data, used);
  if (error && !is_failing_) {
    spdlog::warn("cannot write to {}: {}; chats will not be saved until that is mended", path_.string(),
                 error.message());
  }
  is_failing_ = static_cast<bool>(error);
  if (error) return lost_.push_back(id);
  list(name_of(id), {header.file_bytes(), used, {header.header_bytes(), header.pieces}});
}

// Removes only what was used earlier.
bool DiskFolder::make_room(uint64_t bytes, Time used) {
  while (bytes_ + bytes > cap_bytes_) {
    if (bytes > cap_bytes_ || by_use_.begin()->first > used) return false;
    remove(std::string(by_use_.begin()->second));
  }
  return true;
}

// There is no need to sync: what a power cut tears fails its checksum.
std::error_code DiskFolder::store(EntryId id, EntryHeader& header, std::span<const std::byte> data, Time used) {
  const fs::path unfinished = path_ / name_of(id, kUnfinished);
  const EntryFile file = change_folder([&] { return EntryFile(unfinished, O_WRONLY | O_CREAT | O_EXCL); });
  if (!file.is_open() || !write_entry(file, header, data)) {
    const std::error_code error(errno, std::generic_category());
    change_folder([&] { return unlink(unfinished.c_str()); });
    return error;
  }
  std::error_code error;
  fs::last_write_time(unfinished, used, error);
  change_folder([&] { fs::rename(unfinished, path_ / name_of(id), error); });
  return error;
}

std::vector<std::span<const std::byte>> DiskFolder::read(EntryId id, std::span<const int> pieces,
                                                         std::span<std::byte> buffer) {
  const auto file = files_.find(name_of(id));
  if (file == files_.end()) {
    lost_.push_back(id);
    return {};
  }
  auto bytes = read_pieces(path_ / file->first, file->second.layout, pieces, buffer);
  if (bytes.empty()) remove(name_of(id));
  return bytes;
}

void DiskFolder::list(const std::string& name, File file) {
  bytes_ += file.bytes;
  by_use_.emplace(file.used, name);
  files_.emplace(name, std::move(file));
}

DiskFolder::File DiskFolder::unlist(const std::string& name) {
  File file = std::move(files_.extract(name).mapped());
  bytes_ -= file.bytes;
  by_use_.erase({file.used, name});
  return file;
}

void DiskFolder::lose(const std::string& name) {
  if (const auto id = id_of(name)) lost_.push_back(*id);
}

void DiskFolder::remove(const std::string& name) {
  change_folder([&] { return unlink((path_ / name).c_str()); });
  unlist(name);
  lose(name);
}

}  // namespace pagoda
