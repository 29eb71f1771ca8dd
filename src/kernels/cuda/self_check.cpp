#include "kernels/cuda/self_check.h"

#include <numeric>

#include "base/error.h"
#include "kernels/cuda/multiplier.h"
#include "kernels/reference/reference_backend.h"
#include "kernels/reference/specimens.h"

namespace pagoda::cuda {
namespace {

using Values = std::vector<float>;

constexpr double kTolerance = 0.1;  // well above BF16's rounding; a wrong layout gives errors of 1 and more

// Embeds some tokens, and passes them through a gated layer and a plain one.
Values products(Backend& backend, DType type, int tokens) {
  constexpr int kWidth = 256, kOutputs = 32;
  std::mt19937 random(1);
  const RandomTensor first(type, kOutputs, kWidth, random), second(type, kOutputs, kWidth, random);
  const Linear gate{backend.load_matrix({&first.view(), 1})}, up{backend.load_matrix({&second.view(), 1})};
  const Norm norm{NormKind::kRms, 1e-6, upload(backend, random_floats(kWidth, random, 1, 0.2))};
  std::vector<int32_t> ids(tokens);
  for (int32_t& id : ids) id = static_cast<int32_t>(random() % kOutputs);

  const DeviceRows in(backend, random_floats(tokens * kWidth, random), kWidth), out(backend, tokens, kOutputs);
  backend.embed(*gate.weights, ids, in, Write::kAdd);
  backend.activate(in, norm, gate, up, Activation::kSilu, out);
  backend.project(in, norm, up, out, Write::kAdd);
  return out.values();
}

// A prompt, and then three steps of two sequences that share it. The last two steps go as a graph.
Values attention(Backend& backend, int head_dim) {
  constexpr int kPrompt = 150, kPages = 11, kHeads = 2;
  const int width = (kHeads + 2) * head_dim;
  std::mt19937 random(2);
  const auto cache = backend.make_cache({1, kHeads, 1, head_dim}, {random_floats(head_dim / 2, random)}, kPages);
  const DeviceRows qkv(backend, kPrompt, width);
  const DeviceRows out(backend, kPrompt, kHeads * head_dim);
  const auto step = [&](const Batch& batch, int tokens) {
    backend.upload(random_floats(tokens * width, random), Rows(qkv).data);
    cache->begin_step(batch);
    cache->store(0, Rows(qkv).first(tokens), {}, {});
    cache->attend(0, Rows(qkv).first(tokens), Queries::kAll, Rows(out).first(tokens));
    backend.submit();
    backend.wait();
  };

  std::vector<PageId> table;
  for (uint32_t page = 1; page < kPages; ++page) table.push_back(PageId{page});
  std::vector<PageId> fork = table;
  fork.back() = PageId{0};
  const std::vector<TokenId> tokens(kPrompt);
  const auto one = std::span(tokens).first(1);
  step({.chunks = {{tokens, 0, table}}}, kPrompt);
  step({.copies = {{table.back(), fork.back(), kPrompt % kPageTokens}}, .chunks = {{one, kPrompt, fork}}}, 1);
  for (int i = 0; i < 3; ++i) step({.chunks = {{one, kPrompt + i, table}, {one, kPrompt + 1 + i, fork}}}, 2);
  return out.values();
}

// Top-p leaves only the likeliest token, so that no order of drawing matters.
Values sampling(Backend& backend) {
  constexpr int kVocabulary = 40'000;
  std::mt19937 random(3);
  const DeviceRows logits(backend, random_floats(kVocabulary, random), kVocabulary);
  const Sampling settings{.logit_bias = {{12'345, 9}}, .top_k = 40, .top_p = 0.1, .top_logprobs = 2};
  const Draw draw{0, &settings, 0.9};
  Sample sample;
  backend.sample(logits, {&draw, 1}, {&sample, 1});
  backend.submit();
  backend.wait();
  return {sample.token == 12'345 ? 10.0F : 0.0F, sample.logprob, sample.top.at(0).logprob, sample.top.at(1).logprob};
}

}  // namespace

void self_check(Backend& backend) {
  const auto reference = make_reference_backend();
  const auto compare = [&](const std::string& what, const auto& run) {
    const double error = relative_error(run(backend), run(*reference));
    if (error <= kTolerance) return;
    throw Error("{} failed its self-check: {} is off by {:.2g} of its size; please report this", backend.description(),
                what, error);
  };
  for (const DTypeInfo& type : kDTypes) {
    for (const int tokens : {kProductTokens[0], kProductTokens[1], kProductTokens[2], kFusedTokensQuantized + 1}) {
      compare(fmt::format("a product of {} weights and {} tokens", type.name, tokens),
              [&](Backend& on) { return products(on, type.type, tokens); });
    }
  }
  for (const int head_dim : kHeadDims) {
    compare(fmt::format("attention with heads of {}", head_dim), [&](Backend& on) { return attention(on, head_dim); });
  }
  compare("sampling", sampling);
}

}  // namespace pagoda::cuda
