#include "formats/hub/pull.h"

#include <cstdio>
#include <utility>

#include "formats/hub/cache.h"
#include "formats/hub/choice.h"
#include "formats/hub/remote_folder.h"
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

std::unique_ptr<ModelFiles> open_remote(const std::shared_ptr<Repository>& repository, const Listing& listing,
                                        std::string_view tag) {
  return std::make_unique<ModelFiles>(remote_folder(repository, listing), choose_model(listing.files, tag));
}

// Headers that cannot be had stop nothing, since some mirrors serve only whole files.
void check_remote(const std::shared_ptr<Repository>& repository, const Listing& listing, std::string_view tag,
                  const ModelCheck& check) {
  std::unique_ptr<ModelFiles> files;
  try {
    files = open_remote(repository, listing, tag);
  } catch (const Error&) {
    return;
  }
  check(*files);
}

fs::path update(const Settings& settings, const ModelName& name, const Cache& cache, bool is_cached,
                const ModelCheck& check) {
  const auto repository = std::make_shared<Repository>(settings, name.repository);
  const Listing listing = repository->list(is_cached ? kUpdateDeadline : std::chrono::milliseconds(0));
  const fs::path snapshot = cache.snapshot(listing.commit);
  bool is_checked = false;
  fs::path path = gather(listing, snapshot, name.tag, [&](const std::string& file) {
    if (!fs::exists(snapshot / file) && !std::exchange(is_checked, true))
      check_remote(repository, listing, name.tag, check);
    cache.fetch(*repository, listing.commit, file);
  });
  cache.set_main(listing.commit);  // last, so that a broken update leaves the old version in use
  return path;
}

[[noreturn]] void refuse_offline(const Settings& settings) {
  throw Error("no such file or folder, and not in the cache at {}; unset HF_HUB_OFFLINE to ask the hub",
              settings.cache.string());
}

}  // namespace

std::unique_ptr<ModelFiles> peek(const Settings& settings, const ModelName& name) {
  if (const auto cached = find_cached(Cache(settings.cache, name.repository), name.tag))
    return std::make_unique<ModelFiles>(*cached);
  if (settings.offline) refuse_offline(settings);
  const auto repository = std::make_shared<Repository>(settings, name.repository);
  return open_remote(repository, repository->list({}), name.tag);
}

fs::path pull(const Settings& settings, const ModelName& name, const ModelCheck& check) {
  const Cache cache(settings.cache, name.repository);
  const auto cached = find_cached(cache, name.tag);
  if (settings.offline) {
    if (!cached) refuse_offline(settings);
    return *cached;
  }
  try {
    return update(settings, name, cache, cached.has_value(), check);
  } catch (const std::runtime_error& error) {
    if (!cached) throw;
    fmt::print(stderr, "using the cached {}, which could not be updated: {}\n", name.repository, error.what());
    return *cached;
  }
}

}  // namespace pagoda::hub
