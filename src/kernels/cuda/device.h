// What the backend needs of CUDA's runtime and of cuBLASLt. The tests have an emulated one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/units.h"
#include "kernels/backend.h"
#include "kernels/cuda/kernels.h"

namespace pagoda::cuda {

struct Card {
  std::string name;
  int multiprocessors = 0;
  int batch_tokens = 0;  // the most in a step, which its memory decides
  bool has_cublas = false;
};

struct Grid {
  int x = 1;
  int y = 1;
  int threads = 0;  // in a block; 0 for the kernel's usual number
  bool operator==(const Grid&) const = default;
};

// A block for each row, and a thread for each 8 of its values.
inline Grid grid_over_rows(const Rows& rows, const Kernel& kernel) {
  return {rows.count, 1, std::min(round_up(ceil_div(rows.width, 8), kWarp), kernel.threads)};
}

// out (tokens × outputs) = or += inputs (tokens × columns) × the transpose of weights (outputs × columns)
struct Gemm {
  const uint16_t* weights;
  const uint16_t* inputs;
  int columns;
  int input_stride;
  bool bf16;
  Rows out;
  Write write;
  bool operator==(const Gemm&) const = default;
};

enum class Place { kVram, kPinned };

// What an allocation takes from the free VRAM: the driver gives large ones in pages of 2 MiB.
constexpr uint64_t allocated_bytes(uint64_t bytes) { return bytes > 1 << 20 ? round_up(bytes, 2 << 20) : bytes; }

// Steps that may be unfinished at once: one that runs, and one that waits behind it.
inline constexpr int kFlights = 2;

// Places in the order of work that can be waited for: the end of each flight, and the latest copy between steps.
inline constexpr int kCopyMark = kFlights;
inline constexpr int kMarks = kFlights + 1;

// Copies, launches and products run in order, some time after the call. A fault is an Error from some later call, and
// from every wait after that.
class Device {
 public:
  using Work = std::function<void()>;

  virtual ~Device() = default;

  virtual Card card() const = 0;
  virtual Kernels kernels() const = 0;
  virtual uint64_t free_bytes() = 0;

  virtual void* allocate(size_t bytes, Place place) = 0;
  virtual void release(void* memory, Place place) noexcept = 0;  // nothing unfinished may use it

  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void allow_shared_memory(const Kernel& kernel) = 0;  // before it may have more than 48 KiB
  virtual void launch(const Kernel& kernel, Grid grid, const void* arguments, size_t argument_bytes) = 0;
  virtual void multiply(const Gemm& gemm) = 0;

  // Runs nothing, but makes a graph of the launches and products of `work`. Calling the result launches the graph.
  virtual Work capture(const Work& work) = 0;

  virtual void mark(int index) = 0;
  virtual void wait(int index) = 0;  // for all that came before that mark, if it has been made
  virtual void wait_for_all() = 0;
};

// The first card that CUDA shows. Throws an Error that says why none can be used.
std::unique_ptr<Device> open_device();

}  // namespace pagoda::cuda
