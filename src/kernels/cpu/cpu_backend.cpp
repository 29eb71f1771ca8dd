#include "kernels/cpu/cpu_backend.h"

#include <fmt/core.h>

#include "kernels/cpu/cpu_arena.h"
#include "kernels/cpu/cpu_cache.h"
#include "kernels/cpu/multiplier.h"
#include "kernels/cpu/packed_matrix.h"
#include "kernels/cpu/sampler.h"
#include "kernels/host_backend.h"

namespace pagoda {
namespace cpu {
namespace {

constexpr size_t kReadyBytes = 8 << 20;  // of each buffer, resident before the first request

VectorKernels kernels_for(InstructionSet set) {
  if (set == InstructionSet::kAvx2) return avx2::vector_kernels(set);
  if (set == InstructionSet::kAvx2Vnni) return avx2_vnni::vector_kernels(set);
  return avx512::vector_kernels(set);
}

class CpuBackend final : public HostBackend {
 public:
  CpuBackend(int threads, InstructionSet set)
      : set_(set),
        kernels_(kernels_for(set)),
        pool_(threads),
        multiplier_(kernels_, pool_),
        samplers_(threads, Sampler(kernels_)) {}

  std::string description() const override {
    return fmt::format("CPU, {} thread{}, {}", pool_.threads(), pool_.threads() == 1 ? "" : "s", name_of(set_));
  }

  Buffer allocate(size_t floats) override {
    const Memory memory = arena_.allocate(floats * sizeof(float));
    make_resident({memory.get(), std::min(floats * sizeof(float), kReadyBytes)}, pool_);
    return {memory, reinterpret_cast<float*>(memory.get())};
  }

  std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> parts) override {
    return std::make_unique<PackedMatrix>(parts, arena_, pool_);
  }

  std::unique_ptr<PageArena> make_arena(const ArenaShape& shape) override {
    return std::make_unique<CpuArena>(shape, pool_);
  }

  std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, PageArena& arena) override {
    return make_cpu_cache(spec, arena, set_, pool_);
  }

  void embed(const Matrix& table, std::span<const int32_t> ids, Rows out, Write write) override {
    const auto& matrix = static_cast<const PackedMatrix&>(table);
    pool_.run(out.count, [&](int row, int /*thread*/) { matrix.read_row(ids[row], out[row], write); });
  }

  void project(Rows in, const Norm& norm, const Linear& linear, Rows out, Write write) override {
    const Multiplier::Factor factor{&linear, write == Write::kAdd ? Epilogue::kAdd : Epilogue::kReplace};
    multiplier_.multiply(in, norm, {&factor, 1}, out);
  }

  void activate(Rows in, const Norm& norm, const Linear& gate, const Linear& up, Activation activation,
                Rows out) override {
    const Multiplier::Factor factors[] = {{gate.weights ? &gate : &up, Epilogue::kActivate, activation},
                                          {&up, Epilogue::kMultiply}};
    multiplier_.multiply(in, norm, std::span(factors).first(gate.weights ? 2 : 1), out);
  }

  void sample(Rows logits, std::span<const Draw> draws, std::span<Sample> out) override {
    pool_.run(logits.count, [&](int row, int thread) {
      samplers_[thread].sample({logits[row], static_cast<size_t>(logits.width)}, draws[row], out[row]);
    });
  }

 private:
  InstructionSet set_;
  VectorKernels kernels_;
  ThreadPool pool_;
  Arena arena_;
  Multiplier multiplier_;
  std::vector<Sampler> samplers_;  // one a thread
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> make_cpu_backend(int threads, cpu::InstructionSet set) {
  return std::make_unique<cpu::CpuBackend>(threads, set);
}

}  // namespace pagoda
