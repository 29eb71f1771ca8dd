#include "formats/hub/cache.h"

#include <sys/file.h>

#include <cstdio>
#include <fstream>

#include "formats/descriptor.h"
#include "formats/hub/download.h"

namespace pagoda::hub {
namespace {

namespace fs = std::filesystem;

fs::path with_folder(fs::path file) {
  fs::create_directories(file.parent_path());
  return file;
}

// Held until the descriptor is closed.
void lock(const Descriptor& file, std::string_view name) {
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return;
  file.check(errno == EWOULDBLOCK);
  fmt::print(stderr, "waiting for another process that is downloading {}\n", name);
  file.check(flock(file.get(), LOCK_EX) == 0);
}

bool is_whole(const fs::path& blob, const RemoteFile& remote) {
  return fs::exists(blob) && (!remote.size_bytes || fs::file_size(blob) == *remote.size_bytes);
}

}  // namespace

Cache::Cache(const fs::path& root, const std::string& repository) {
  const size_t slash = repository.find('/');
  const std::string name = fmt::format("models--{}--{}", repository.substr(0, slash), repository.substr(slash + 1));
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::optional<std::string> Cache::main_commit() const {
  std::string commit;
  std::ifstream(folder_ / "refs/main") >> commit;
  if (!is_hex(commit, kSha1Digits)) return std::nullopt;
  return commit;
}

std::optional<Listing> Cache::list() const {
  const auto commit = main_commit();
  if (!commit || !fs::is_directory(snapshot(*commit))) return std::nullopt;
  Listing listing{.commit = *commit};
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot(*commit))) {
    if (entry.is_regular_file()) listing.files.insert(entry.path().lexically_relative(snapshot(*commit)).string());
  }
  return listing;
}

void Cache::fetch(Repository& repository, const std::string& commit, const std::string& file) const {
  const fs::path link = snapshot(commit) / file;
  if (fs::exists(link)) return;
  const RemoteFile remote = repository.describe(commit, file);
  const fs::path blob = folder_ / "blobs" / remote.hash;

  const Descriptor lock_file(with_folder(locks_ / (remote.hash + ".lock")), O_RDWR | O_CREAT);
  lock(lock_file, file);
  if (!is_whole(blob, remote)) download(repository.http(), remote, with_folder(blob));
  if (fs::exists(link)) return;  // made by the process that we waited for
  fs::remove(link);              // it may point to nowhere
  fs::create_symlink(blob.lexically_relative(link.parent_path()), with_folder(link));
}

void Cache::set_main(const std::string& commit) const {
  if (main_commit() == commit) return;  // so a read-only cache works
  // Every commit has the same length, so one write replaces the last and a reader never finds the file empty.
  const Descriptor ref(with_folder(folder_ / "refs/main"), O_WRONLY | O_CREAT);
  ref.check(write(ref.get(), commit.data(), commit.size()) == std::ssize(commit));
  ref.check(ftruncate(ref.get(), std::ssize(commit)) == 0);
}

}  // namespace pagoda::hub
