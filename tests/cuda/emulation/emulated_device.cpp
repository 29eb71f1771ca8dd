// A card on the host, with the limits of sm_86. Work waits until somebody waits for it, as late as a real card may be,
// and at any other time AddressSanitizer keeps the host out of its memory.
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <map>
#include <set>
#include <vector>

#include "base/error.h"
#include "cuda/emulation/warp.h"

// Declared here because clang-tidy does not find GCC's header for them.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __asan_poison_memory_region(const volatile void* memory, size_t bytes);
extern "C" void __asan_unpoison_memory_region(const volatile void* memory, size_t bytes);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace pagoda::cuda {
namespace {

using emulation::fault;

constexpr uint64_t kVramBytes = 512 << 20;
constexpr int kMaxThreads = 1024;
constexpr int kMaxGridY = 65535;
constexpr int kSharedBytes = 48 << 10;
constexpr int kSharedBytesIfAllowed = 99 << 10;
constexpr std::align_val_t kAlignment{256};

// What the backend asks of cuBLASLt, in plain loops.
void run_gemm(const Gemm& gemm) {
  const auto widened = [&](const uint16_t* rows, int count, size_t stride) {
    std::vector<float> values;
    for (int row = 0; row < count; ++row) {
      for (int i = 0; i < gemm.columns; ++i) values.push_back(emulation::widen(rows[row * stride + i], gemm.bf16));
    }
    return values;
  };
  const auto misses = [](const void* address, int bytes) { return reinterpret_cast<uintptr_t>(address) % bytes != 0; };
  if (misses(gemm.weights, 256) || misses(gemm.inputs, 256) || misses(gemm.out.data, 64) || gemm.out.stride % 16 != 0) {
    fault("a product's matrices are less aligned than cuBLASLt was promised");
  }
  const std::vector<float> weights = widened(gemm.weights, gemm.out.width, gemm.columns);
  const std::vector<float> inputs = widened(gemm.inputs, gemm.out.count, gemm.input_stride);
  for (int token = 0; token < gemm.out.count; ++token) {
    for (int row = 0; row < gemm.out.width; ++row) {
      const float sum = emulation::dot(&weights[row * gemm.columns], &inputs[token * gemm.columns], gemm.columns);
      gemm.out[token][row] = gemm.write == Write::kAdd ? gemm.out[token][row] + sum : sum;
    }
  }
}

class EmulatedDevice final : public Device {
 public:
  Card card() const override {
    return {.name = "emulated", .multiprocessors = 4, .batch_tokens = 160, .has_cublas = true};
  }
  Kernels kernels() const override { return all_kernels(); }

  uint64_t free_bytes() override {
    uint64_t free = kVramBytes;
    for (const auto& [memory, bytes] : vram_) free -= bytes;
    return free;
  }

  void* allocate(size_t bytes, Place place) override {
    if (capturing_) fault("an allocation while a graph is captured");
    if (place == Place::kVram && bytes > free_bytes()) throw Error("the emulated card is out of memory");
    void* memory = std::memset(::operator new(bytes, kAlignment), 0xFF, bytes);
    if (place == Place::kVram) {
      vram_[memory] = bytes;
      __asan_poison_memory_region(memory, bytes);
    }
    return memory;
  }

  void release(void* memory, Place /*place*/) noexcept override {
    vram_.erase(memory);
    ::operator delete(memory, kAlignment);
  }

  void copy(void* to, const void* from, size_t bytes) override {
    if (capturing_) fault("a copy while a graph is captured");
    add([=] { std::memcpy(to, from, bytes); });
  }

  void allow_shared_memory(const Kernel& kernel) override { allowed_.insert(kernel.entry); }

  void launch(const Kernel& kernel, Grid grid, const void* arguments, size_t argument_bytes) override {
    if (!kernel.entry || grid.x < 1 || grid.y < 1 || grid.y > kMaxGridY) fault("a launch with a bad grid");
    if (grid.threads < 1 || grid.threads % kWarp != 0 || grid.threads > std::min(kernel.threads, kMaxThreads))
      fault("a launch with a bad block");
    if (kernel.shared_bytes > (allowed_.contains(kernel.entry) ? kSharedBytesIfAllowed : kSharedBytes)) {
      fault("a launch with too much shared memory");
    }
    const auto* first = static_cast<const std::byte*>(arguments);
    add([=, this, own = std::vector(first, first + argument_bytes)] {
      // Not in strict turns, or a kernel that is launched every other time would always go the same way.
      emulation::run_grid(kernel, grid, own.data(), std::popcount(++launches_) % 2 == 0);
    });
  }

  void multiply(const Gemm& gemm) override {
    add([gemm] { run_gemm(gemm); });
  }

  Work capture(const Work& work) override {
    std::vector<Work> graph;
    capturing_ = &graph;
    work();
    capturing_ = nullptr;
    return [this, graph] { stream_.insert(stream_.end(), graph.begin(), graph.end()); };
  }

  void mark(int index) override { marks_[index] = done_ + stream_.size(); }
  void wait(int index) override { run_until(marks_[index]); }
  void wait_for_all() override { run_until(done_ + stream_.size()); }

 private:
  void add(Work work) { capturing_ ? capturing_->push_back(std::move(work)) : stream_.push_back(std::move(work)); }

  void run_until(uint64_t end) {
    if (capturing_) fault("a wait while a graph is captured");
    if (done_ >= end) return;
    for (const auto& [memory, bytes] : vram_) __asan_unpoison_memory_region(memory, bytes);
    for (; done_ < end; ++done_, stream_.pop_front()) stream_.front()();
    for (const auto& [memory, bytes] : vram_) __asan_poison_memory_region(memory, bytes);
  }

  std::map<void*, size_t> vram_;
  std::set<const void*> allowed_;
  std::deque<Work> stream_;
  std::vector<Work>* capturing_ = nullptr;
  std::array<uint64_t, kMarks> marks_{};
  uint64_t done_ = 0;
  uint64_t launches_ = 0;
};

}  // namespace

std::unique_ptr<Device> open_device() { return std::make_unique<EmulatedDevice>(); }

}  // namespace pagoda::cuda
