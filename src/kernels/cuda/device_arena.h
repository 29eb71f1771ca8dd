// The pool's pages in VRAM. Each lies in one piece, so that it goes to or from the host in one copy.
#pragma once

#include "base/error.h"
#include "kernels/cuda/queue.h"

namespace pagoda::cuda {

class DeviceArena final : public PageArena {
 public:
  DeviceArena(const ArenaShape& shape, Queue& queue)
      : queue_(queue), shape_(shape), memory_(queue.allocate<std::byte>(shape.pages * shape.page_bytes)) {}

  std::byte* data() const { return memory_.get(); }

  const ArenaShape& shape() const override { return shape_; }
  std::shared_ptr<std::byte[]> allocate_host(size_t bytes) override {
    return queue_.allocate<std::byte>(bytes, Place::kPinned);
  }

  void read(PageId page, std::span<std::byte> to) override {
    queue_.copy_between_steps(to.data(), checked(page, to.size()), shape_.page_bytes);
  }
  void write(PageId page, std::span<const std::byte> from) override {
    queue_.copy_between_steps(checked(page, from.size()), from.data(), shape_.page_bytes);
  }
  void wait() override { queue_.wait_for_copies(); }

 private:
  std::byte* checked(PageId page, size_t host_bytes) const {
    PAGODA_CHECK(index_of(page) < static_cast<size_t>(shape_.pages) && host_bytes >= shape_.page_bytes);
    return data() + index_of(page) * shape_.page_bytes;
  }

  Queue& queue_;
  ArenaShape shape_;
  Memory<std::byte> memory_;
};

}  // namespace pagoda::cuda
