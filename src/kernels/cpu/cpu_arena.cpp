#include "kernels/cpu/cpu_arena.h"

#include <algorithm>

#include "base/units.h"

namespace pagoda::cpu {
namespace {

// The lesser of these is resident before the first request.
constexpr size_t kReadyPages = 48;
constexpr size_t kReadyBytes = 80 << 20;

}  // namespace

CpuArena::CpuArena(const ArenaShape& shape, ThreadPool& pool)
    : shape_(shape),
      pool_(pool),
      bytes_(round_up(shape.pages, kExtentPages) * shape.page_bytes),
      memory_(map_memory(bytes_)) {}

void CpuArena::get_ready() { grow_resident(std::min(kReadyPages * shape_.page_bytes, kReadyBytes)); }

void CpuArena::read(PageId page, std::span<std::byte> to) {
  for (size_t offset = 0; offset < shape_.page_bytes; offset += shape_.slice_bytes) {
    std::copy_n(column(offset)[page], shape_.slice_bytes, &to[offset]);
  }
}

void CpuArena::write(PageId page, std::span<const std::byte> from) {
  reach(page);
  for (size_t offset = 0; offset < shape_.page_bytes; offset += shape_.slice_bytes) {
    std::copy_n(&from[offset], shape_.slice_bytes, column(offset)[page]);
  }
}

PageColumn CpuArena::column(size_t offset) const {
  const size_t within = offset % shape_.slice_bytes;
  return {memory_.get() + (offset - within) * kExtentPages + within, shape_.slice_bytes,
          kExtentPages * shape_.page_bytes};
}

void CpuArena::copy(PageId from, PageId to) {
  if (from == to) return;
  reach(to);
  pool_.run(static_cast<int>(shape_.page_bytes / shape_.slice_bytes), [&](int slice, int /*thread*/) {
    const PageColumn pages = column(slice * shape_.slice_bytes);
    std::copy_n(pages[from], shape_.slice_bytes, pages[to]);
  });
}

// The pool hands out the lowest pages first. A page lies all over its extent, so this stays an extent ahead, and each
// new page pays for a share of it and not one for the whole.
void CpuArena::reach(PageId page) { grow_resident((index_of(page) + kExtentPages) * shape_.page_bytes); }

void CpuArena::grow_resident(size_t bytes) {
  bytes = std::min(bytes, bytes_);
  if (bytes <= resident_bytes_) return;
  make_resident({memory_.get() + resident_bytes_, memory_.get() + bytes}, pool_);
  resident_bytes_ = bytes;
}

}  // namespace pagoda::cpu
