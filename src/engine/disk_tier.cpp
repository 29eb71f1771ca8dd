#include "engine/disk_tier.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "model/model.h"

namespace pagoda {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kBuffers = 8;              // of which saving leaves half to loading
constexpr uint64_t kBufferBytes = 8 << 20;  // and so the most in an entry
constexpr uint64_t kFewestEntries = 16;     // under the cap, so that eviction takes a little at a time
constexpr double kSavingShare = 0.1;        // of a step's time
constexpr size_t kTasksAPump = 32;
constexpr std::chrono::seconds kRefreshPeriod{1};
constexpr std::chrono::seconds kFlushLimit{5};

std::mt19937_64 seeded_generator() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  return std::mt19937_64(seed);
}

}  // namespace

DiskTier::DiskTier(const TierOptions& options, std::span<const EngineModel> models, DiskIndex& index,
                   std::function<void()> wake)
    : index_(index),
      arena_(models.front().model->arena()),
      page_bytes_(arena_.shape().page_bytes),
      random_(seeded_generator()),
      folder_(options.disk_folder, options.disk_bytes),
      wake_(std::move(wake)) {
  name_scopes(models);
  const int most_groups = std::ranges::max(footprints_, {}, &Footprint::groups).groups();
  const auto pages_in = [&](uint64_t bytes) { return std::max(most_groups, static_cast<int>(bytes / page_bytes_)); };
  entry_pages_ = pages_in(std::min(kBufferBytes, options.disk_bytes / kFewestEntries));
  const size_t buffer_bytes = pages_in(kBufferBytes) * page_bytes_;
  memory_ = arena_.allocate_host(kBuffers * buffer_bytes);
  for (size_t i = 0; i < kBuffers; ++i) free_buffers_.emplace_back(memory_.get() + i * buffer_bytes, buffer_bytes);

  folder_.refresh([&](EntryId id, EntryHeader header) { enter(id, std::move(header)); });
  for (const EntryId id : folder_.take_lost()) index_.remove(id);
  bytes_ = folder_.bytes();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void DiskTier::name_scopes(std::span<const EngineModel> models) {
  for (int model = 0; model < std::ssize(models); ++model) {
    const auto& [loaded, identity, adapters] = models[model];
    const Footprint& footprint = footprints_.emplace_back(loaded->groups());
    const std::string base = fmt::format("{}\n{} + {} pages of {} bytes for {} tokens", identity, footprint.full_groups,
                                         footprint.window_groups, page_bytes_, kPageTokens);
    identities_[{model, kNoAdapter}] = base;
    for (int adapter = 0; adapter < std::ssize(adapters); ++adapter) {
      identities_[{model, adapter}] = fmt::format("{}\nadapter {}", base, adapters[adapter]);
    }
  }
}

void DiskTier::enter(EntryId id, EntryHeader header) {
  const auto named = std::ranges::find_if(identities_, [&](const auto& own) { return own.second == header.identity; });
  if (named == identities_.end() || header.tokens.size() % kPageTokens != 0) return;
  DiskEntry entry{{named->first.model, named->first.adapter, header.group}, std::move(header.tokens)};
  const Footprint& footprint = footprints_[entry.scope.model];
  for (const EntryHeader::Piece& piece : header.pieces) {
    if (piece.block >= entry.tokens.size() / kPageTokens || piece.kind >= kPartKinds.size()) return;
    if (piece.bytes == 0 || piece.bytes != pages_of(footprint, kPartKinds[piece.kind]) * page_bytes_) return;
    entry.pieces.push_back({static_cast<int>(piece.block), kPartKinds[piece.kind]});
  }
  index_.add(id, entry, footprint);
}

// Copies are waited for a step after they were asked for, by when a GPU has made them.
void DiskTier::pump(double step_seconds) {
  if (!after_copies_.empty()) arena_.wait();
  for (const Task& task : std::exchange(after_copies_, {})) task();

  for (size_t done = 0; done < kTasksAPump; ++done) {
    std::unique_lock lock(mutex_);
    if (engine_tasks_.empty()) break;
    const Task task = std::move(engine_tasks_.front());
    engine_tasks_.pop_front();
    lock.unlock();
    task();
  }

  while (can_load()) load();
  const auto deadline = Clock::now() + std::chrono::duration<double>(kSavingShare * step_seconds);
  while (can_save()) {
    save();
    if (Clock::now() > deadline) break;
  }
}

bool DiskTier::has_work() const {
  const std::lock_guard lock(mutex_);
  return !after_copies_.empty() || !engine_tasks_.empty() || can_load() || can_save();
}

void DiskTier::flush() {
  const auto deadline = Clock::now() + kFlushLimit;
  while ((index_.has_savings() || free_buffers_.size() < kBuffers) && Clock::now() < deadline) {
    if (!has_work()) {
      std::unique_lock lock(mutex_);
      changed_.wait_until(lock, deadline, [&] { return !engine_tasks_.empty(); });
    }
    pump(0);
  }
}

bool DiskTier::can_load() const { return index_.has_loadings() && !free_buffers_.empty(); }
bool DiskTier::can_save() const { return index_.has_savings() && free_buffers_.size() > kBuffers / 2; }

DiskTier::Buffer DiskTier::take_buffer() {
  const Buffer buffer = free_buffers_.back();
  free_buffers_.pop_back();
  return buffer;
}

void DiskTier::load() {
  on_disk_thread([this, loading = index_.take_loading(), buffer = take_buffer()] {
    on_engine_thread([=, this, bytes = folder_.read(loading.entry, loading.pieces, buffer)] {
      write_pages(loading.entry, loading.pieces, bytes);
      after_copies_.emplace_back([this, buffer] { free_buffers_.push_back(buffer); });
    });
  });
}

void DiskTier::write_pages(EntryId entry, std::span<const int> pieces,
                           std::span<const std::span<const std::byte>> bytes) {
  for (size_t piece = 0; piece < bytes.size(); ++piece) {
    const std::span<const PageId> pages = index_.arrive({entry, pieces[piece]});
    for (size_t i = 0; i < pages.size(); ++i)
      arena_.write(pages[i], bytes[piece].subspan(i * page_bytes_, page_bytes_));
  }
}

void DiskTier::save() {
  const EntryId id{random_()};
  const Buffer buffer = take_buffer();
  auto [entry, pages, renewed] = index_.take_saving(id, entry_pages_);
  for (size_t i = 0; i < pages.size(); ++i) arena_.read(pages[i], buffer.subspan(i * page_bytes_, page_bytes_));

  Task write = [this, id, buffer, header = header_of(std::move(entry)), used_again = std::move(renewed)] {
    if (used_again) folder_.renew(*used_again);
    if (!header.pieces.empty()) folder_.write(id, header, buffer);
    on_engine_thread([this, buffer] { free_buffers_.push_back(buffer); });
  };
  after_copies_.emplace_back([this, task = std::move(write)]() mutable { on_disk_thread(std::move(task)); });
}

EntryHeader DiskTier::header_of(DiskEntry entry) const {
  const auto [model, adapter, group] = entry.scope;
  EntryHeader header{identities_.at({model, adapter}), group, std::move(entry.tokens)};
  for (const auto& [block, kind] : entry.pieces) {
    header.pieces.push_back({static_cast<uint32_t>(block), kind, pages_of(footprints_[model], kind) * page_bytes_});
  }
  return header;
}

void DiskTier::on_disk_thread(Task task) {
  const std::lock_guard lock(mutex_);
  disk_tasks_.push_back(std::move(task));
  changed_.notify_all();
}

void DiskTier::on_engine_thread(Task task) {
  bytes_ = folder_.bytes();
  {
    const std::lock_guard lock(mutex_);
    engine_tasks_.push_back(std::move(task));
  }
  changed_.notify_all();
  wake_();
}

void DiskTier::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    Task task;
    if (std::unique_lock lock(mutex_);
        changed_.wait_for(lock, stop, kRefreshPeriod, [&] { return !disk_tasks_.empty(); })) {
      task = std::move(disk_tasks_.front());
      disk_tasks_.pop_front();
    }
    folder_.refresh([&](EntryId id, EntryHeader header) {
      on_engine_thread([this, id, found = std::move(header)]() mutable { enter(id, std::move(found)); });
    });
    if (task) task();
    if (std::vector<EntryId> lost = folder_.take_lost(); !lost.empty()) {
      on_engine_thread([this, ids = std::move(lost)] {
        for (const EntryId id : ids) index_.remove(id);
      });
    }
    if (bytes_ != folder_.bytes()) on_engine_thread([] {});  // for the statistics
  }
}

}  // namespace pagoda
