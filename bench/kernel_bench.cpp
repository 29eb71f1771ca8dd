// Times the CPU kernels in the shape of Qwen3-0.6B, each as a share of what the machine could do at best.
#include <fmt/core.h>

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

// The floor is the time for the bytes or the time for the operations, whichever is longer.
int percent_of_ceiling(double seconds, double read_seconds, double compute_seconds) {
  return static_cast<int>(std::lround(100 * std::max(read_seconds, compute_seconds) / seconds));
}

// Feed-forward blocks, enough of them that no cache holds the weights.
void time_products(Backend& backend, const Ceilings& ceilings, const DTypeInfo& type) {
  constexpr int kHidden = 1024, kInner = 3072;
  std::mt19937 random(1);
  const RandomTensor up(type.type, kInner, kHidden, random), down(type.type, kHidden, kInner, random);
  std::vector<std::array<Linear, 3>> layers((size_t{400} << 20) / (3 * up.view().size_bytes()));
  for (auto& layer : layers) {
    for (int i = 0; i < 3; ++i) layer[i].weights = backend.load_matrix({i < 2 ? &up.view() : &down.view(), 1});
  }
  const Norm norm{NormKind::kRms, 1e-6, upload(backend, std::vector<float>(kHidden, 1))};
  const double rate = is_quantized(type.type)     ? ceilings.int8_operations
                      : type.type == DType::kBF16 ? ceilings.bf16_operations
                                                  : ceilings.f32_operations;
  fmt::print("| {:7}", type.name);
  for (const int tokens : {1, 4, 8, 16, 32, 128, 512}) {
    const DeviceRows hidden(backend, random_floats(tokens * kHidden, random), kHidden), inner(backend, tokens, kInner);
    const auto used = std::span(layers).first(layers.size() / ceil_div(tokens, 128));
    const double seconds = best_seconds(kRuns, [&] {
      for (const auto& layer : used) {
        backend.activate(hidden, norm, layer[0], layer[1], Activation::kSilu, inner);
        backend.project(inner, Norm{}, layer[2], hidden, Write::kAdd);
      }
    });
    const auto matrices = static_cast<double>(3 * used.size());
    fmt::print("| {:3}% ", percent_of_ceiling(seconds, matrices * up.view().size_bytes() / ceilings.read_bytes,
                                              matrices * 2 * kHidden * kInner * tokens / rate));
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

void run(int threads, InstructionSet set, std::string_view only) {
  const auto wanted = [&](std::string_view name) { return only.empty() || only.find(name) != only.npos; };
  const auto backend = [&] { return make_cpu_backend(threads, set); };
  const Ceilings ceilings = measure_ceilings(threads, set);
  fmt::print("{}: {:.1f} GB/s, int8 {:.0f} GOP/s, BF16 {:.0f} GFLOP/s, F32 {:.0f} GFLOP/s\n", backend()->description(),
             ceilings.read_bytes / 1e9, ceilings.int8_operations / 1e9, ceilings.bf16_operations / 1e9,
             ceilings.f32_operations / 1e9);

  if (only != "ceilings") fmt::print("\n| Type   | 1    | 4    | 8    | 16   | 32   | 128  | 512 tokens |\n");
  for (const DTypeInfo& type : kDTypes) {
    if (wanted(type.name)) time_products(*backend(), ceilings, type);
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
  int threads = pagoda::available_cores();
  InstructionSet set = pagoda::cpu::best_instruction_set();
  std::string only;
  CLI::App app("Times the CPU kernels against the machine's ceilings");
  app.add_option("--threads", threads)->check(CLI::PositiveNumber);
  app.add_option("--set", set, "Instruction set")->transform(CLI::CheckedTransformer(sets));
  app.add_option("--only", only, "Any of: ceilings, a weight type, sampling");
  CLI11_PARSE(app, argc, argv);
  pagoda::bench::run(threads, set, only);
}
