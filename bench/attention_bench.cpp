// Times the CPU's attention in the shape of Qwen3-0.6B, as a share of what the machine could do at best.
#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/machine.h"
#include "ceilings.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/reference/specimens.h"

namespace pagoda::bench {
namespace {

constexpr int kRuns = 7;
constexpr AttentionShape kShape{.layers = 28, .heads = 16, .kv_heads = 8, .head_dim = 128};
constexpr int kWidth = (kShape.heads + 2 * kShape.kv_heads) * kShape.head_dim;
constexpr int kPages = 384;

struct Load {
  const char* name;
  int sequences;
  int shared_tokens;
  int own_tokens;
  int new_tokens;
};

constexpr std::array<Load, 6> kLoads{{
    {"decode, 1 × 512 tokens", 1, 0, 512, 1},
    {"decode, 1 × 6,000 tokens", 1, 0, 6000, 1},
    {"decode, 16 × 256 tokens", 16, 0, 256, 1},
    {"decode, 16 sharing 1,504 tokens, with 96 of their own", 16, 1504, 96, 1},
    {"prefill, the first 512 tokens", 1, 0, 512, 512},
    {"prefill, 128 tokens at the end of 4,096", 1, 0, 4096, 128},
}};

// A cache whose pages are all filled.
class Rig {
 public:
  Rig(Backend& backend, CacheTypes types)
      : slice_bytes_(head_bytes(kShape.head_dim, types)),
        arena_(backend.make_arena({kPages, kShape.layers * kShape.kv_heads * slice_bytes_, slice_bytes_})),
        tokens_(backend.max_batch_tokens()),
        qkv_(backend, random_floats(tokens_.size() * kWidth, random_), kWidth),
        out_(backend, backend.max_batch_tokens(), kShape.heads * kShape.head_dim) {
    CacheSpec spec{kShape, types, 1 / std::sqrt(static_cast<float>(kShape.head_dim)), {Rope{}}};
    for (int layer = 0; layer < kShape.layers; ++layer) spec.layers.push_back({.place = layer});
    cache_ = backend.make_cache(spec, *arena_);
  }

  // Returns the time to store one token.
  double fill() {
    const std::vector<PageId> table = table_of({.own_tokens = kPages * kPageTokens}, 0);
    const int count = static_cast<int>(tokens_.size());
    double best = 1e9;
    for (int position = 0; position < kPages * kPageTokens; position += count) {
      const Batch batch{.chunks = {{tokens_, position, table}}};
      cache_->begin_step(batch);
      best = std::min(best, time_layers(1, [&](int layer) { cache_->store(layer, qkv_, Norm{}, Norm{}); }));
    }
    return best / count;
  }

  double attend(const Load& load) {
    std::vector<std::vector<PageId>> tables;
    Batch batch;
    for (int sequence = 0; sequence < load.sequences; ++sequence) {
      batch.chunks.push_back({std::span(tokens_).first(load.new_tokens),
                              load.shared_tokens + load.own_tokens - load.new_tokens,
                              tables.emplace_back(table_of(load, sequence))});
    }
    cache_->begin_step(batch);
    const int rows = load.sequences * load.new_tokens;
    return time_layers(kRuns, [&](int layer) {
      cache_->attend(layer, Rows(qkv_).first(rows), Queries::kAll, Rows(out_).first(rows));
    });
  }

  size_t token_bytes() const { return arena_->shape().page_bytes / kPageTokens; }

 private:
  static std::vector<PageId> table_of(const Load& load, int sequence) {
    const int shared = load.shared_tokens / kPageTokens, own = load.own_tokens / kPageTokens;
    std::vector<PageId> table(shared + own);
    for (int page = 0; page < shared + own; ++page) {
      table[page] = static_cast<PageId>(page < shared ? page : page + sequence * own);
    }
    return table;
  }

  static double time_layers(int runs, const auto& work) {
    return best_seconds(runs, [&] {
      for (int layer = 0; layer < kShape.layers; ++layer) work(layer);
    });
  }

  std::mt19937 random_{1};
  size_t slice_bytes_;
  std::unique_ptr<PageArena> arena_;
  std::unique_ptr<KvCache> cache_;
  std::vector<TokenId> tokens_;
  DeviceRows qkv_;
  DeviceRows out_;
};

// The floor is the time for the bytes or for the operations, whichever is longer. 16-bit dot products have twice the
// rate of F32.
void time_type(Backend& backend, const Ceilings& ceilings, const CacheTypeInfo& type) {
  Rig rig(backend, {type.type, type.type});
  fmt::print("\n{}: {:.1f} µs to store a token\n", type.name, rig.fill() * 1e6);
  for (const Load& load : kLoads) {
    const double seconds = rig.attend(load);
    const double seen = load.shared_tokens + load.own_tokens - (load.new_tokens - 1) / 2.0;
    const double operations =
        4.0 * kShape.layers * kShape.heads * kShape.head_dim * load.sequences * load.new_tokens * seen;
    const double bytes = 1.0 * rig.token_bytes() * (load.shared_tokens + load.sequences * load.own_tokens);
    const double floor = std::max(bytes / ceilings.read_bytes, operations / (2 * ceilings.f32_operations));
    fmt::print("| {:56} | {:7.2f} ms | {:3.0f}% |\n", load.name, seconds * 1e3, 100 * floor / seconds);
  }
}

}  // namespace
}  // namespace pagoda::bench

int main(int argc, char** argv) {
  using namespace pagoda;
  int threads = available_cores();
  bool avx2 = false;
  std::string only;
  CLI::App app("Times the CPU's attention against the machine's ceilings");
  app.add_option("--threads", threads)->check(CLI::PositiveNumber);
  app.add_flag("--avx2", avx2, "Use nothing newer than AVX2");
  app.add_option("--only", only, "Cache types");
  CLI11_PARSE(app, argc, argv);

  const cpu::InstructionSet set = avx2 ? cpu::InstructionSet::kAvx2 : cpu::best_instruction_set();
  const bench::Ceilings ceilings = bench::measure_ceilings(threads, set);
  const auto backend = make_cpu_backend(threads, set);
  fmt::print("{}: {:.1f} GB/s, F32 {:.0f} GFLOP/s\n", backend->description(), ceilings.read_bytes / 1e9,
             ceilings.f32_operations / 1e9);
  for (const CacheTypeInfo& type : kCacheTypes) {
    if (only.empty() || only.find(type.name) != std::string::npos) bench::time_type(*backend, ceilings, type);
  }
}
