// Times the CPU's products and its sampler, the products each as a share of what the machine could do at best.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <map>

#include "base/machine.h"
#include "base/units.h"
#include "ceilings.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/reference/specimens.h"

namespace pagoda::bench {
namespace {

using cpu::InstructionSet;

constexpr int kRuns = 5;
constexpr size_t kWeightBytes = size_t{300} << 20;  // which no cache holds

struct Options {
  int threads = available_cores();
  InstructionSet set = cpu::best_instruction_set();
  std::vector<std::string> only;
  std::vector<int> tokens{1, 4, 8, 16, 32, 128, 512};
};

// The floor is the time for the bytes or the time for the operations, whichever is longer.
void print_share(const Ceilings& ceilings, DType type, double seconds, double bytes, double operations) {
  const double rate = is_quantized(type)     ? ceilings.int8_operations
                      : type == DType::kBF16 ? ceilings.bf16_operations
                                             : ceilings.f32_operations;
  fmt::print("| {:3.0f}% ", 100 * std::max(bytes / ceilings.read_bytes, operations / rate) / seconds);
}

// Feed-forward blocks in the shape of Qwen3-0.6B's.
class Blocks {
 public:
  static constexpr int kHidden = 1024, kInner = 3072;

  Blocks(Backend& backend, DType type, int adapters = 0, int rank = 0) : backend_(backend) {
    const RandomTensor up(type, kInner, kHidden, random_), down(type, kHidden, kInner, random_);
    block_bytes_ = 3 * up.view().size_bytes();
    blocks_.resize(kWeightBytes / block_bytes_);
    for (auto& block : blocks_) {
      block = {load(up.view(), adapters, rank), load(up.view(), adapters, rank), load(down.view(), adapters, rank)};
    }
  }

  size_t block_bytes() const { return block_bytes_; }

  // Of one block. Large batches are not limited by memory, so they run fewer.
  double seconds(int tokens) {
    const DeviceRows in(backend_, random_floats(tokens * kHidden, random_), kHidden);
    const DeviceRows inner(backend_, tokens, kInner), out(backend_, tokens, kHidden);
    const auto used = std::span(blocks_).first(ceil_div(blocks_.size(), ceil_div(tokens, 32)));
    const auto run = [&] {
      for (const auto& [gate, up, down] : used) {
        backend_.activate(in, norm_, gate, up, Activation::kSilu, inner);
        backend_.project(inner, Norm{}, down, out, Write::kAdd);
      }
    };
    return best_seconds(kRuns, run) / static_cast<double>(used.size());
  }

 private:
  Linear load(const TensorView& weights, int adapters, int rank) {
    const RandomTensor down(DType::kBF16, rank, weights.columns, random_),
        up(DType::kBF16, weights.rows, rank, random_);
    std::vector<LowRank> updates(adapters);
    for (int adapter = 0; adapter < adapters; ++adapter) updates[adapter] = {adapter, 0, down.view(), up.view()};
    return {backend_.load_matrix({&weights, 1}), nullptr, adapters > 0 ? backend_.load_updates(updates) : nullptr};
  }

  Backend& backend_;
  std::mt19937 random_{1};
  Norm norm_{NormKind::kRms, 1e-6, upload(backend_, std::vector<float>(kHidden, 1))};
  size_t block_bytes_;
  std::vector<std::array<Linear, 3>> blocks_;
};

void time_products(Backend& backend, const Ceilings& ceilings, DType type, std::span<const int> batches) {
  Blocks blocks(backend, type);
  fmt::print("| {:28} ", info(type).name);
  for (const int tokens : batches) {
    print_share(ceilings, type, blocks.seconds(tokens), static_cast<double>(blocks.block_bytes()),
                6.0 * Blocks::kHidden * Blocks::kInner * tokens);
  }
  fmt::print("|\n");
}

// How much longer the products take when the tokens go through the adapters in turn.
void time_adapters(Backend& backend, int adapters, int rank, std::span<const int> batches) {
  Blocks blocks(backend, DType::kQ4_K, adapters, rank);
  fmt::print("| {:28} ", fmt::format("Q4_K, {} × rank {}: extra time", adapters, rank));
  for (const int tokens : batches) {
    std::vector<int> list(tokens);
    for (int token = 0; token < tokens; ++token) list[token] = token % adapters;
    backend.use_adapters({});
    const double plain = blocks.seconds(tokens);
    backend.use_adapters(list);
    fmt::print("| {:3.0f}% ", 100 * (blocks.seconds(tokens) / plain - 1));
  }
  fmt::print("|\n");
}

struct MixtureShape {
  const char* name;
  DType type;
  int hidden, inner, experts, active;
};

// Expert e's score is input e, so token t can be sent to the `active` experts from t × active on.
void time_mixture(Backend& backend, const Ceilings& ceilings, const MixtureShape& shape, std::span<const int> batches) {
  std::mt19937 random(1);
  const RandomTensor up(shape.type, shape.inner, shape.hidden, random),
      down(shape.type, shape.hidden, shape.inner, random);
  std::vector<float> router(shape.experts * shape.hidden);
  for (int expert = 0; expert < shape.experts; ++expert) router[expert * shape.hidden + expert] = 1;
  const auto mixture = backend.load_mixture({
      .router = {{DType::kF32, shape.experts, shape.hidden, reinterpret_cast<const std::byte*>(router.data())}},
      .experts = std::vector<ExpertTensors>(shape.experts, {{up.view()}, {up.view()}, {down.view()}}),
      .active = shape.active,
  });
  fmt::print("| {:28} ", shape.name);
  for (const int tokens : batches) {
    // Enough steps to read every expert once.
    const int chosen = std::min(shape.experts, tokens * shape.active), steps = ceil_div(shape.experts, chosen);
    std::vector<float> values = random_floats(steps * tokens * shape.hidden, random);
    for (int choice = 0; choice < steps * tokens * shape.active; ++choice) {
      values[choice / shape.active * shape.hidden + choice % shape.experts] = 8;
    }
    const DeviceRows in(backend, values, shape.hidden), out(backend, tokens, shape.hidden);
    const double seconds = best_seconds(kRuns, [&] {
      for (Rows rows = Rows(in).first(tokens); rows.data < Rows(in)[steps * tokens]; rows.data = rows[tokens]) {
        backend.mix(rows, Norm{}, *mixture, out);
      }
    });
    print_share(ceilings, shape.type, seconds / steps, 3.0 * chosen * static_cast<double>(up.view().size_bytes()),
                6.0 * shape.hidden * shape.inner * shape.active * tokens);
  }
  fmt::print("|\n");
}

void time_sampling(Backend& backend, const char* name, const Sampling& sampling) {
  constexpr int kVocabulary = 151'936;
  std::mt19937 random(1);
  const DeviceRows logits(backend, random_floats(kVocabulary, random, 0, 2), kVocabulary);
  const Draw draw{0, &sampling, 0.5};
  Sample sample;
  const double seconds = best_seconds(20, [&] { backend.sample(logits, {&draw, 1}, {&sample, 1}); });
  fmt::print("| {:20} | {:4.0f} µs |\n", name, seconds * 1e6);
}

void run(const Options& options) {
  const auto wanted = [&](std::string_view name) {
    return options.only.empty() || std::ranges::count(options.only, name) > 0;
  };
  const auto backend = [&] { return make_cpu_backend(options.threads, options.set); };
  const Ceilings ceilings = measure_ceilings(options.threads, options.set);
  fmt::print("{}: {:.1f} GB/s, int8 {:.0f} GOP/s, BF16 {:.0f} GFLOP/s, F32 {:.0f} GFLOP/s\n", backend()->description(),
             ceilings.read_bytes / 1e9, ceilings.int8_operations / 1e9, ceilings.bf16_operations / 1e9,
             ceilings.f32_operations / 1e9);

  if (options.only != std::vector<std::string>{"ceilings"}) {
    fmt::print("\n| {:28} | {:4} |\n", "Tokens", fmt::join(options.tokens, " | "));
  }
  for (const DTypeInfo& type : kDTypes) {
    if (wanted(type.name)) time_products(*backend(), ceilings, type.type, options.tokens);
  }
  if (wanted("mixtures")) {
    for (const MixtureShape& shape : {MixtureShape{"Qwen3-30B-A3B's experts, Q4_K", DType::kQ4_K, 2048, 768, 128, 8},
                                      {"gpt-oss-20b's experts, MXFP4", DType::kMXFP4, 2880, 2880, 32, 4}}) {
      time_mixture(*backend(), ceilings, shape, options.tokens);
    }
  }
  if (wanted("adapters")) {
    for (const int adapters : {1, 8}) time_adapters(*backend(), adapters, 16, options.tokens);
  }
  if (wanted("sampling")) {
    fmt::print("\n");
    time_sampling(*backend(), "greedy", {.temperature = 0});
    time_sampling(*backend(), "top-k 40, top-p 0.9", {.top_k = 40, .top_p = 0.9});
    time_sampling(*backend(), "no cut-off", {});
    time_sampling(*backend(), "top-p 0.9", {.top_p = 0.9});
  }
}

}  // namespace
}  // namespace pagoda::bench

int main(int argc, char** argv) {
  using pagoda::cpu::InstructionSet;
  const std::map<std::string, InstructionSet> sets{{"avx2", InstructionSet::kAvx2},
                                                   {"avx2-vnni", InstructionSet::kAvx2Vnni},
                                                   {"avx512", InstructionSet::kAvx512Vnni},
                                                   {"avx512-bf16", InstructionSet::kAvx512Bf16}};
  pagoda::bench::Options options;
  CLI::App app("Times the CPU kernels against the machine's ceilings");
  app.add_option("--threads", options.threads)->check(CLI::PositiveNumber);
  app.add_option("--set", options.set, "Instruction set")->transform(CLI::CheckedTransformer(sets));
  app.add_option("--only", options.only, "Any of: ceilings, a weight type, mixtures, adapters, sampling")
      ->delimiter(',');
  app.add_option("--tokens", options.tokens, "Batch sizes")->delimiter(',')->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  pagoda::bench::run(options);
}
