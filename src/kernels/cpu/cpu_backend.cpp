#include "kernels/cpu/cpu_backend.h"

#include <fmt/core.h>

#include "kernels/cpu/cpu_arena.h"
#include "kernels/cpu/cpu_cache.h"
#include "kernels/cpu/mixer.h"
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
        normalizer_(kernels_, pool_),
        multiplier_(kernels_, normalizer_, pool_),
        mixer_(kernels_, multiplier_, pool_),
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

  std::unique_ptr<Updates> load_updates(std::span<const LowRank> updates) override {
    return std::make_unique<PackedUpdates>(updates, arena_, pool_);
  }

  std::unique_ptr<Mixture> load_mixture(const MixtureTensors& tensors) override {
    return std::make_unique<PackedMixture>(tensors, arena_, pool_);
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

  void normalize(Rows in, const Norm& norm, float scale, Rows out, Write write) override {
    normalizer_.normalize(in, norm, scale, out, write);
  }

  void use_adapters(std::span<const int> adapters) override { multiplier_.use_adapters(adapters); }

  void project(Rows in, const Norm& norm, const Linear& linear, Rows out, Write write) override {
    multiplier_.multiply(in, norm, {linear, write}, out);
  }

  void activate(Rows in, const Norm& norm, const Linear& gate, const Linear& up, Activation activation,
                Rows out) override {
    multiplier_.multiply(in, norm, {gate, up, activation}, out);
  }

  void mix(Rows in, const Norm& norm, const Mixture& mixture, Rows out) override {
    mixer_.mix(normalizer_.normalized(in, norm), static_cast<const PackedMixture&>(mixture), out);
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
  Normalizer normalizer_;
  Multiplier multiplier_;
  Mixer mixer_;
  std::vector<Sampler> samplers_;  // one a thread
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> make_cpu_backend(int threads, cpu::InstructionSet set) {
  return std::make_unique<cpu::CpuBackend>(threads, set);
}

}  // namespace pagoda
