#include "formats/hub/pull.h"

#include <cstdio>

#include "formats/hub/cache.h"
#include "formats/hub/choice.h"
#include "formats/safetensors.h"

namespace pagoda::hub {
namespace {

namespace fs = std::filesystem;

// How long the question "is there a newer version?" may hold up a model that is already here.
constexpr std::chrono::milliseconds kUpdateDeadline{1500};

// Calls `obtain` on each of the model's files, which must then be in the snapshot. Returns the model's path.
fs::path gather(const Listing& listing, const fs::path& snapshot, std::string_view tag,
                const std::function<void(const std::string&)>& obtain) {
  const Choice choice = choose_files(listing.files, tag);
  for (const std::string& file : choice.files) obtain(file);
  if (!choice.model.empty()) return snapshot / choice.model;
  if (choice.files.back() != kShardIndexFile) return snapshot;
  for (const std::string& shard : read_shard_names(*local_folder(snapshot))) {
    if (!listing.files.contains(shard)) throw Error("the repository lacks {}, which its index names", shard);
    obtain(shard);
  }
  return snapshot;
}

std::optional<fs::path> find_cached(const Cache& cache, std::string_view tag) {
  const auto listing = cache.list();
  if (!listing) return std::nullopt;
  try {
    return gather(*listing, cache.snapshot(listing->commit), tag, [](const std::string&) {});
  } catch (const Error&) {
    return std::nullopt;  // only a part of the model is here
  }
}

fs::path update(const Settings& settings, const ModelName& name, const Cache& cache, bool is_cached) {
  Repository repository(settings, name.repository);
  const Listing listing = repository.list(is_cached ? kUpdateDeadline : std::chrono::milliseconds(0));
  fs::path path = gather(listing, cache.snapshot(listing.commit), name.tag,
                         [&](const std::string& file) { cache.fetch(repository, listing.commit, file); });
  cache.set_main(listing.commit);  // last, so that a broken update leaves the old version in use
  return path;
}

}  // namespace

fs::path pull(const Settings& settings, const ModelName& name) {
  const Cache cache(settings.cache, name.repository);
  const auto cached = find_cached(cache, name.tag);
  if (settings.offline) {
    if (cached) return *cached;
    throw Error("no such file or folder, and not in the cache at {}; unset HF_HUB_OFFLINE to download it",
                settings.cache.string());
  }
  try {
    return update(settings, name, cache, cached.has_value());
  } catch (const std::runtime_error& error) {
    if (!cached) throw;
    fmt::print(stderr, "using the cached {}, which could not be updated: {}\n", name.repository, error.what());
    return *cached;
  }
}

}  // namespace pagoda::hub
