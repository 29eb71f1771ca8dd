#include "base/units.h"
#include "cuda/bench.h"
#include "kernels/cuda/weight_layout.h"

namespace pagoda::test {
namespace {

constexpr int kCopies = 4;  // of weights and pages, taken in turn so that the L2 cache does not hold them
constexpr int kAdapters = 8, kRank = 16, kUsers = 16;

std::string microseconds(double seconds) { return fmt::format("{:.0f} us", seconds * 1e6); }

class KernelTimer {
 public:
  explicit KernelTimer(Bench& bench)
      : bench_(bench), backend_(*bench.backend), sizes_(bench.sizes), shape_(sizes_.timed), random_(bench.random) {}

  void time_attention() {
    const int context = sizes_.context, own_tokens = std::max(kPageTokens, context / 32);
    double in_f16 = NAN;
    for (const CacheTypeInfo& type : kCacheTypes) {
      const CacheTypes types{type.type, type.type};
      const double seconds = attention_seconds(0, context, types);
      if (type.type == CacheType::kF16) in_f16 = seconds;
      const double pages = 1.0 * sizes_.sequences * context / kPageTokens;
      bench_.add(fmt::format("Decode attention, {} x {} tokens in {}", sizes_.sequences, context, type.name),
                 microseconds(seconds),
                 fmt::format("{}, {:.1f} times as fast as f16",
                             bench_.of_bandwidth(pages * layer_bytes(types), seconds), in_f16 / seconds));
    }
    const auto add_beside_f16 = [&](const std::string& what, double seconds) {
      bench_.add(what, microseconds(seconds), fmt::format("{:.1f} times as fast", in_f16 / seconds));
    };
    add_beside_f16(fmt::format("The same in f16, shared, with {} of their own", own_tokens),
                   attention_seconds(context, own_tokens, {}));
    add_beside_f16(fmt::format("The same in f16, through a window of {}", context / 4),
                   attention_seconds(0, context, {}, context / 4));
  }

  void time_products(DType type) {
    const RandomTensor weights(type, shape_.ffn, shape_.hidden, random_);
    const std::vector<Linear> linears = load_copies(weights.view());
    std::string shares;
    for (const int tokens : {1, kUsers, 32}) {
      const double bytes = 2.0 * weights.view().size_bytes();
      shares += fmt::format("{:5.0f}%", bench_.percent_of_bandwidth(bytes, gate_seconds(linears, tokens, {})));
    }
    bench_.add(fmt::format("Gate and up in {}, for 1, 16 and 32 tokens", info(type).name), shares, "of the bandwidth");
  }

  void time_adapters() {
    const RandomTensor weights(DType::kQ4_K, shape_.ffn, shape_.hidden, random_);
    const RandomTensor down(DType::kF16, kRank, shape_.hidden, random_), up(DType::kF16, shape_.ffn, kRank, random_);
    std::vector<LowRank> updates(kAdapters, {.down = down.view(), .up = up.view()});
    for (int adapter = 0; adapter < kAdapters; ++adapter) updates[adapter].adapter = adapter;
    std::vector<Linear> linears = load_copies(weights.view());
    for (Linear& linear : linears) linear.updates = backend_.load_updates(updates);

    std::vector<int> adapters(kUsers);
    for (int user = 0; user < kUsers; ++user) adapters[user] = user % kAdapters;
    const double with = gate_seconds(linears, kUsers, adapters), without = gate_seconds(linears, kUsers, {});
    bench_.add(fmt::format("Gate and up in Q4_K, {} tokens, {} adapters of rank {}", kUsers, kAdapters, kRank),
               microseconds(with), fmt::format("{:.0f}% more than with none", 100 * (with / without - 1)));
  }

  void time_mixture(const MixtureShape& shape) {
    const RandomTensor router(DType::kF32, shape.experts, shape.hidden, random_);
    const RandomTensor up(shape.type, shape.ffn, shape.hidden, random_),
        down(shape.type, shape.hidden, shape.ffn, random_);
    const ExpertTensors expert{{up.view()}, {up.view()}, {down.view()}};
    const auto mixture = backend_.load_mixture({{router.view()}, std::vector(shape.experts, expert), shape.active});
    const int prompt = std::min(sizes_.context, backend_.max_batch_tokens()), rows = prompt + kUsers * sizes_.repeats;
    const DeviceRows in(backend_, random_floats(rows * shape.hidden, random_), shape.hidden);
    const DeviceRows out(backend_, prompt, shape.hidden);

    for (const int tokens : {1, kUsers, prompt}) {
      // Each call has other tokens, and so other experts.
      const double seconds =
          seconds_per_call([] {},
                           [&](int call) {
                             const Rows own{Rows(in)[call * kUsers], tokens, shape.hidden, Rows(in).stride};
                             backend_.mix(own, {}, *mixture, Rows(out).first(tokens));
                           });
      const double experts_read = shape.experts * (1 - std::pow(1 - 1.0 * shape.active / shape.experts, tokens));
      const double operations = 6.0 * tokens * shape.active * shape.hidden * shape.ffn;
      bench_.add(fmt::format("{} of {} experts in {}, for {} tokens", shape.active, shape.experts,
                             info(shape.type).name, tokens),
                 microseconds(seconds),
                 tokens == prompt ? fmt::format("{:.0f}% of the arithmetic", 100 * operations / seconds / bench_.flops)
                                  : "about " + bench_.of_bandwidth(experts_read * 3 * up.view().size_bytes(), seconds));
    }
  }

  void time_offload() {
    const int pages = sizes_.sequences;
    const size_t page_bytes = shape_.layers * layer_bytes({});
    const auto arena = backend_.make_arena({pages, page_bytes, page_bytes});
    const auto host = arena->allocate_host(pages * page_bytes);
    const auto rate = [&](bool reads) {
      const double seconds = bench_.best_seconds([&] {
        for (int page = 0; page < pages; ++page) {
          const std::span bytes(host.get() + page * page_bytes, page_bytes);
          reads ? arena->read(static_cast<PageId>(page), bytes) : arena->write(static_cast<PageId>(page), bytes);
        }
        arena->wait();
      });
      return 1e-9 * pages * page_bytes / seconds;
    };
    const double out = rate(true), back = rate(false);
    bench_.add("Pages to host memory, and back", fmt::format("{:.0f}, {:.0f} GB/s", out, back));
  }

 private:
  size_t layer_bytes(CacheTypes types) const { return shape_.kv_heads * head_bytes(shape_.head_dim, types); }

  // The time of one call, from a step that is full of them.
  double seconds_per_call(const std::function<void()>& begin, const std::function<void(int)>& call) {
    const auto step = [&] {
      begin();
      for (int i = 0; i < sizes_.repeats; ++i) call(i);
      backend_.submit();
      backend_.wait();
    };
    return bench_.best_seconds(step) / sizes_.repeats;
  }

  std::vector<Linear> load_copies(const TensorView& weights) {
    std::vector<Linear> linears(2 * std::min(kCopies, sizes_.repeats));
    for (Linear& linear : linears) linear.weights = backend_.load_matrix({&weights, 1});
    return linears;
  }

  double gate_seconds(std::span<const Linear> linears, int tokens, std::span<const int> adapters) {
    const DeviceRows in(backend_, random_floats(tokens * shape_.hidden, random_), shape_.hidden);
    const DeviceRows out(backend_, tokens, shape_.ffn);
    return seconds_per_call([&] { backend_.use_adapters(adapters); },
                            [&](int call) {
                              const Linear* pair = &linears[2 * (call % kCopies)];
                              backend_.activate(in, {}, pair[0], pair[1], Activation::kSilu, out);
                            });
  }

  CacheSpec spec_of(int layers, CacheTypes types, int window) const {
    const std::vector<float> ones(shape_.kv_heads * shape_.head_dim, 1);
    CacheSpec spec{{layers, shape_.heads, shape_.kv_heads, shape_.head_dim}, types, 0.1, {Rope{}}};
    for (int place = 0; place < layers; ++place) {
      spec.layers.push_back({.place = place, .window = window, .keys = {ones, ones, ones}});
    }
    return spec;
  }

  // Every sequence decodes its last token.
  double attention_seconds(int shared_tokens, int own_tokens, CacheTypes types, int window = 0) {
    const int sequences = sizes_.sequences, length = shared_tokens + own_tokens;
    const int shared_pages = shared_tokens / kPageTokens, own_pages = own_tokens / kPageTokens;
    const int layers = shared_tokens > 0 ? std::min(kCopies, sizes_.repeats) : 1;
    const auto arena =
        backend_.make_arena({shared_pages + sequences * own_pages, layers * layer_bytes(types), layer_bytes(types)});
    const auto cache = backend_.make_cache(spec_of(layers, types, window), *arena);
    const int width = (shape_.heads + 2 * shape_.kv_heads) * shape_.head_dim;
    const DeviceRows qkv(backend_, random_floats(length * width, random_), width);
    const DeviceRows out(backend_, sequences, shape_.heads * shape_.head_dim);

    const std::vector<TokenId> tokens(length);
    std::vector<std::vector<PageId>> tables(sequences);
    Batch batch;
    for (int sequence = 0; sequence < sequences; ++sequence) {
      std::vector<PageId>& table = tables[sequence];
      for (int i = 0; i < shared_pages + own_pages; ++i) {
        table.push_back(
            static_cast<PageId>(i < shared_pages ? i : shared_pages + (i - shared_pages) * sequences + sequence));
      }
      const Batch prompt{.chunks = {{tokens, 0, table}}};
      cache->begin_step(prompt);
      for (int layer = 0; layer < layers; ++layer) cache->store(layer, qkv, {}, {});
      backend_.submit();
      backend_.wait();
      batch.chunks.push_back({std::span(tokens).first(1), length - 1, table});
    }
    return seconds_per_call([&] { cache->begin_step(batch); },
                            [&](int call) { cache->attend(call % layers, qkv, Queries::kAll, out); });
  }

  Bench& bench_;
  Backend& backend_;
  const SurveySizes& sizes_;
  const ModelShape& shape_;
  std::mt19937& random_;
};

}  // namespace

void time_kernels(Bench& bench) {
  KernelTimer timer(bench);
  timer.time_attention();
  for (const DTypeInfo& type : kDTypes) {
    if (cuda::stored_type(type.type) == type.type) timer.time_products(type.type);
  }
  timer.time_adapters();
  for (const MixtureShape& shape : bench.sizes.mixtures) timer.time_mixture(shape);
  timer.time_offload();
}

}  // namespace pagoda::test
