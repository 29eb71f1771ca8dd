// The pool's pages in host memory.
#pragma once

#include "kernels/cache.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/thread_pool.h"

namespace pagoda::cpu {

// Pages with consecutive ids, as a prompt mostly gets, lie in extents. An extent holds the first slice of each of its
// pages, then the second of each, and so on. So reading one head through many pages is a stream, and an extent that
// was never used costs no memory.
inline constexpr int kExtentPages = 16;

// The bytes that have the same place in every page.
struct PageColumn {
  std::byte* first = nullptr;  // in page 0
  size_t slice_bytes = 0;
  size_t extent_bytes = 0;

  std::byte* operator[](PageId page) const {
    return first + index_of(page) / kExtentPages * extent_bytes + index_of(page) % kExtentPages * slice_bytes;
  }
};

class CpuArena final : public PageArena {
 public:
  CpuArena(const ArenaShape& shape, ThreadPool& pool);

  const ArenaShape& shape() const override { return shape_; }
  std::shared_ptr<std::byte[]> allocate_host(size_t bytes) override { return map_memory(bytes); }
  void read(PageId page, std::span<std::byte> to) override;
  void write(PageId page, std::span<const std::byte> from) override;
  void wait() override {}

  // From `offset` in a page to the end of that slice.
  PageColumn column(size_t offset) const;

  void copy(PageId from, PageId to);

  // Makes the first pages resident. It waits until the weights have loaded, which briefly takes more memory.
  void get_ready();

  // Call this before writing to a page.
  void reach(PageId page);

 private:
  void grow_resident(size_t bytes);

  ArenaShape shape_;
  ThreadPool& pool_;
  size_t bytes_;
  Memory memory_;
  size_t resident_bytes_ = 0;
};

}  // namespace pagoda::cpu
