#include "kernels/cuda/cuda_backend.h"

#include <filesystem>

#include "base/error.h"
#include "base/units.h"
#include "kernels/cuda/cuda_cache.h"
#include "kernels/cuda/mixer.h"
#include "kernels/cuda/sampler.h"
#include "kernels/cuda/self_check.h"

namespace pagoda {
namespace cuda {
namespace {

// For attention's partial results, adapters' ranks, staged data, graphs, and the kernels that cuBLASLt loads as it
// goes.
constexpr uint64_t kSpareBytes = 384 << 20;

class CudaBackend final : public Backend, public Vram {
 public:
  CudaBackend(std::unique_ptr<Device> device, int threads)
      : threads_(threads),
        queue_(std::move(device)),
        multiplier_(queue_),
        mixer_(queue_, multiplier_),
        partials_(queue_),
        sampler_(queue_) {}

  std::string description() const override {
    const Card& card = queue_.card();
    return fmt::format("CUDA, {}{}", card.name, card.has_cublas ? "" : ", without cuBLASLt, so prompts are slow");
  }

  int max_batch_tokens() const override { return queue_.card().batch_tokens; }
  Vram* vram() override { return this; }

  uint64_t free_bytes() override { return queue_.free_bytes(); }

  uint64_t matrix_bytes(const TensorView& tensor) const override {
    return allocated_bytes(DeviceMatrix::packed_bytes(tensor));
  }

  uint64_t updates_bytes(std::span<const LowRank> updates) const override {
    return DeviceUpdates::resident_bytes(updates);
  }

  uint64_t mixture_bytes(const MixtureTensors& tensors) const override {
    return DeviceMixture::resident_bytes(tensors);
  }

  uint64_t mixture_working_bytes(const MixtureTensors& tensors) const override {
    return Mixer::working_bytes(DeviceMixture::Shape(tensors), max_batch_tokens());
  }

  uint64_t working_bytes(int rows, int columns) const override {
    return Multiplier::working_bytes(max_batch_tokens(), rows, columns) + kSpareBytes;
  }

  Buffer allocate(size_t floats) override { return queue_.allocate<float>(floats); }
  void upload(std::span<const float> from, float* to) override { queue_.copy_now(to, from.data(), from.size_bytes()); }
  void download(const float* from, std::span<float> to) override { queue_.copy_now(to.data(), from, to.size_bytes()); }

  std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> parts) override {
    auto matrix = DeviceMatrix::joined(parts, queue_, threads_);
    multiplier_.make_room(*matrix);
    return matrix;
  }

  std::unique_ptr<Updates> load_updates(std::span<const LowRank> updates) override {
    return std::make_unique<DeviceUpdates>(updates, queue_);
  }

  std::unique_ptr<Mixture> load_mixture(const MixtureTensors& tensors) override {
    auto mixture = std::make_unique<DeviceMixture>(tensors, queue_, threads_);
    mixer_.make_room(*mixture);
    return mixture;
  }

  std::unique_ptr<PageArena> make_arena(const ArenaShape& shape) override {
    return std::make_unique<DeviceArena>(shape, queue_);
  }

  std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, PageArena& arena) override {
    return std::make_unique<CudaCache>(spec, static_cast<DeviceArena&>(arena), partials_, queue_);
  }

  void embed(const Matrix& table, std::span<const int32_t> ids, Rows out, Write write) override {
    const auto parts = static_cast<const DeviceMatrix&>(table).parts();
    PAGODA_CHECK(parts.size() == 1);
    const auto& kernel = queue_.kernels().embed;
    queue_.launch(kernel, {ceil_div(parts[0].weights.slabs, kernel.threads / kWarp), out.count},
                  {parts[0].weights, parts[0].type, queue_.stage(ids), sampler_.previous(), out, write == Write::kAdd});
  }

  void select(Rows in, std::span<const int> indices, Rows out) override {
    if (out.count > 0) queue_.launch(queue_.kernels().select, {out.count}, {in, queue_.stage(indices), out});
  }

  void normalize(Rows in, const Norm& norm, float scale, Rows out, Write write) override {
    const auto& kernel = queue_.kernels().normalize;
    queue_.launch(kernel, grid_over_rows(in, kernel), {in, view_of(norm), scale, out, write == Write::kAdd});
  }

  void use_adapters(std::span<const int> adapters) override { multiplier_.use_adapters(adapters); }

  void project(Rows in, const Norm& norm, const Linear& linear, Rows out, Write write) override {
    Source source{in, view_of(norm)};
    multiplier_.project(source, linear, out, write);
  }

  void activate(Rows in, const Norm& norm, const Linear& gate, const Linear& up, Activation activation,
                Rows out) override {
    Source source{in, view_of(norm)};
    multiplier_.activate(source, gate, up, activation, out);
  }

  void mix(Rows in, const Norm& norm, const Mixture& mixture, Rows out) override {
    mixer_.mix(in, norm, static_cast<const DeviceMixture&>(mixture), out);
  }

  void sample(Rows logits, std::span<const Draw> draws, std::span<Sample> out) override {
    sampler_.sample(logits, draws, out);
  }

  bool runs_ahead() const override { return true; }
  void submit() override { queue_.submit(); }
  void wait() override { sampler_.collect(queue_.wait()); }

 private:
  int threads_;
  Queue queue_;
  Multiplier multiplier_;
  Mixer mixer_;
  PartialsRoom partials_;
  Sampler sampler_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> make_cuda_backend(std::unique_ptr<cuda::Device> device, int threads) {
  return std::make_unique<cuda::CudaBackend>(std::move(device), threads);
}

std::unique_ptr<Backend> open_cuda_backend(int threads) {
  std::unique_ptr<Backend> backend = make_cuda_backend(cuda::open_device(), threads);
  cuda::self_check(*backend);
  return backend;
}

// The second is how WSL shows a card.
bool has_nvidia_driver() { return std::filesystem::exists("/dev/nvidiactl") || std::filesystem::exists("/dev/dxg"); }

}  // namespace pagoda
