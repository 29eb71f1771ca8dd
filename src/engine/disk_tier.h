// Moves pages between the pool and the disk, through a few buffers and a thread of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <span>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "engine/disk_folder.h"
#include "engine/engine.h"
#include "kernels/cache.h"
#include "kvpool/disk_index.h"

namespace pagoda {

// The engine's thread copies between pages and buffers. The other reads, writes and checks files, in the order asked.
class DiskTier {
 public:
  // Enters what the folder holds in the index. `wake` is called from the other thread when `pump` has work.
  DiskTier(const TierOptions& options, std::span<const EngineModel> models, DiskIndex& index,
           std::function<void()> wake);

  // Between steps. It never waits for the disk, and spends on saving a small part of the time that a step takes.
  void pump(double step_seconds);
  bool has_work() const;

  // Waits until all that was offered is on disk, or for a few seconds.
  void flush();

  uint64_t bytes() const { return bytes_; }

 private:
  using Task = std::function<void()>;
  using Buffer = std::span<std::byte>;

  void name_scopes(std::span<const EngineModel> models);
  void enter(EntryId id, EntryHeader header);
  bool can_load() const;
  bool can_save() const;
  Buffer take_buffer();
  void load();
  void write_pages(EntryId entry, std::span<const int> pieces, std::span<const std::span<const std::byte>> bytes);
  void save();
  EntryHeader header_of(DiskEntry entry) const;

  void on_disk_thread(Task task);
  void on_engine_thread(Task task);
  void run(const std::stop_token& stop);

  // The engine's thread.
  DiskIndex& index_;
  PageArena& arena_;
  size_t page_bytes_;
  std::vector<Footprint> footprints_;
  std::map<Scope, std::string> identities_;  // of each model and adapter, in cache group 0
  int entry_pages_ = 0;
  std::shared_ptr<std::byte[]> memory_;
  std::vector<Buffer> free_buffers_;
  std::vector<Task> after_copies_;  // for when the arena has let go of the buffers
  std::mt19937_64 random_;

  DiskFolder folder_;  // the disk's thread
  std::atomic<uint64_t> bytes_ = 0;
  std::function<void()> wake_;

  mutable std::mutex mutex_;  // guards the next two
  std::deque<Task> disk_tasks_;
  std::deque<Task> engine_tasks_;
  std::condition_variable_any changed_;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace pagoda
