// Large zeroed blocks of memory, in huge pages where the system has them. What is never touched costs nothing.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/units.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/rows.h"

namespace pagoda::cpu {

using Memory = std::shared_ptr<std::byte[]>;

inline constexpr size_t kCacheLineBytes = 64;

// Throws an Error if the system refuses.
Memory map_memory(size_t bytes);

// Makes memory resident that holds nothing yet. This is quicker than leaving it to a kernel's first writes, where all
// threads would wait for the same huge page.
void make_resident(std::span<std::byte> memory, ThreadPool& pool);

// Puts many blocks side by side, so that they share huge pages. Each is aligned to a cache line.
class Arena {
 public:
  Memory allocate(size_t bytes);

 private:
  Memory region_;
  size_t region_bytes_ = 0;
  size_t used_bytes_ = 0;
};

// Working memory that grows to the largest size asked of it. Growing loses the contents.
class Scratch {
 public:
  template <class T>
  T* reserve(size_t count) {
    if (count * sizeof(T) > bytes_) {
      bytes_ = 2 * count * sizeof(T);
      memory_ = map_memory(bytes_);
    }
    return reinterpret_cast<T*>(memory_.get());
  }

  // They lie an odd number of cache lines apart, so that a column does not compete for one set of the cache.
  Rows rows(int count, int width) {
    const size_t stride = round_up(width, 32) + 16;
    return {reserve<float>(count * stride), count, width, stride};
  }

 private:
  Memory memory_;
  size_t bytes_ = 0;
};

}  // namespace pagoda::cpu
