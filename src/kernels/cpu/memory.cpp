#include "kernels/cpu/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/units.h"

namespace pagoda::cpu {

Memory map_memory(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    throw Error("cannot reserve {} of memory: {}; lower --kv-size, or raise the limit (ulimit -v)", format_bytes(bytes),
                std::strerror(errno));
  }
  madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

void make_resident(std::span<std::byte> memory, ThreadPool& pool) {
  constexpr size_t kSmallPageBytes = 4 << 10, kHugePageBytes = 2 << 20;
  pool.run(static_cast<int>(ceil_div(memory.size(), kHugePageBytes)), [&](int task, int /*thread*/) {
    const size_t end = std::min(memory.size(), (task + 1) * kHugePageBytes);
    for (size_t at = task * kHugePageBytes; at < end; at += kSmallPageBytes) memory[at] = std::byte{0};
  });
}

Memory Arena::allocate(size_t bytes) {
  constexpr size_t kRegionBytes = size_t{256} << 20;
  bytes = round_up(bytes, kCacheLineBytes);
  if (used_bytes_ + bytes > region_bytes_) {
    region_bytes_ = std::max(bytes, kRegionBytes);
    region_ = map_memory(region_bytes_);
    used_bytes_ = 0;
  }
  used_bytes_ += bytes;
  return {region_, region_.get() + used_bytes_ - bytes};
}

}  // namespace pagoda::cpu
