#include "model/quality.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <ranges>

#include "base/units.h"

namespace pagoda {
namespace {

constexpr int kScoredTokensPerStep = 32;  // each needs a row of logits for each type

// One sequence, alone in a cache of its own.
class Reader {
 public:
  Reader(const Model& model, CacheTypes types, size_t tokens)
      : model_(model.with_cache_for(static_cast<int>(tokens), types)) {
    for (int page = 0; page < model_.arena().shape().pages; ++page) table_.push_back(static_cast<PageId>(page));
  }

  // Puts the tokens at `position`, and returns the likeliest to follow each of the last `draws`.
  std::span<const Sample> read(std::span<const TokenId> tokens, size_t position, int draws = 0) {
    Batch batch{.chunks = {{tokens, static_cast<int>(position), table_, static_cast<int>(model_.groups().size())}}};
    for (int back = draws - 1; back >= 0; --back) batch.draws.push_back({.sampling = &greedy_, .back = back});
    return model_.step(batch);
  }

  std::vector<float> logprobs(int draw) const {
    std::vector<float> values = model_.logits(draw);
    const float max = std::ranges::max(values);
    double total = 0;
    for (const float logit : values) total += std::exp(logit - max);
    const auto offset = static_cast<float>(max + std::log(total));
    for (float& value : values) value -= offset;
    return values;
  }

 private:
  Model model_;
  std::vector<PageId> table_;
  Sampling greedy_{.temperature = 0};
};

class Examiner {
 public:
  Examiner(const Model& model, const QualityTrial& trial, size_t types, const std::function<void(double)>& progress)
      : model_(model), trial_(trial), progress_(progress), total_tokens_(types * trial.haystack.size()) {
    for (const std::vector<TokenId>& passage : trial.passages) total_tokens_ += types * (passage.size() - 1);
  }

  // All types read in step, so that no more than one step's logits are kept.
  void score_passages(std::span<Quality> results) {
    std::deque<Reader> readers;
    const size_t longest = std::ranges::max(trial_.passages | std::views::transform(&std::vector<TokenId>::size));
    for (const Quality& result : results) readers.emplace_back(model_, result.types, longest);
    double scored = 0;
    for (const std::span<const TokenId> passage : trial_.passages) {
      const size_t half = (passage.size() - 1) / 2;
      for (Reader& reader : readers) read_all(reader, passage.first(half));
      for (size_t at = half; at + 1 < passage.size(); at += kScoredTokensPerStep) {
        const size_t count = std::min<size_t>(kScoredTokensPerStep, passage.size() - 1 - at);
        for (Reader& reader : readers) reader.read(passage.subspan(at, count), at, static_cast<int>(count));
        for (size_t i = 0; i < count; ++i) add_scores(readers, static_cast<int>(i), passage[at + i + 1], results);
        advance(count * readers.size());
        scored += static_cast<double>(count);
      }
    }
    for (Quality& result : results) {
      result.perplexity = std::exp(result.perplexity / scored);
      result.divergence = std::max(0.0, result.divergence / scored);
      result.agreement /= scored;
    }
  }

  void search_haystack(Quality& result) {
    const size_t end = trial_.haystack.size();
    Reader reader(model_, result.types, end + QualityTrial::kDecodeTokens);
    read_all(reader, trial_.haystack);
    for (const auto& [question, answer] : trial_.needles) {
      std::vector<TokenId> tokens = question;
      tokens.insert(tokens.end(), answer.begin(), answer.end() - 1);
      const auto likeliest = reader.read(tokens, end, static_cast<int>(answer.size()));
      result.recalled += std::ranges::equal(likeliest, answer, {}, &Sample::token) ? 1 : 0;
    }

    // The median, since other programs may take the machine for a moment.
    std::vector<double> seconds;
    TokenId token = trial_.haystack.back();
    for (int step = 0; step < QualityTrial::kDecodeTokens; ++step) {
      const auto start = std::chrono::steady_clock::now();
      token = reader.read({&token, 1}, end + step, 1)[0].token;
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::ranges::sort(seconds);
    result.decode_tokens_per_second = 1 / seconds[seconds.size() / 2];
  }

 private:
  static void add_scores(const std::deque<Reader>& readers, int draw, TokenId next, std::span<Quality> sums) {
    const std::vector<float> base = readers[0].logprobs(draw);
    std::vector<float> weights(base.size());
    std::ranges::transform(base, weights.begin(), [](float logprob) { return std::exp(logprob); });
    for (size_t type = 0; type < readers.size(); ++type) {
      const std::vector<float> own = type == 0 ? base : readers[type].logprobs(draw);
      sums[type].perplexity -= own[next];
      for (size_t i = 0; i < base.size(); ++i) sums[type].divergence += weights[i] * (base[i] - own[i]);
      const bool agrees = std::ranges::max_element(own) - own.begin() == std::ranges::max_element(base) - base.begin();
      sums[type].agreement += agrees ? 1 : 0;
    }
  }

  void read_all(Reader& reader, std::span<const TokenId> tokens) {
    const size_t step = model_.max_batch_tokens();
    for (size_t at = 0; at < tokens.size(); at += step) {
      const size_t count = std::min(step, tokens.size() - at);
      reader.read(tokens.subspan(at, count), at);
      advance(count);
    }
  }

  void advance(size_t tokens) {
    done_tokens_ += tokens;
    progress_(static_cast<double>(done_tokens_) / static_cast<double>(total_tokens_));
  }

  const Model& model_;
  const QualityTrial& trial_;
  const std::function<void(double)>& progress_;
  size_t total_tokens_;
  size_t done_tokens_ = 0;
};

}  // namespace

std::vector<Quality> measure_quality(const Model& model, std::span<const CacheTypes> types, const QualityTrial& trial,
                                     const std::function<void(double)>& progress) {
  std::vector<Quality> results;
  for (const CacheTypes& each : types) results.push_back({each});
  Examiner examiner(model, trial, types.size(), progress);
  examiner.score_passages(results);
  for (Quality& result : results) examiner.search_haystack(result);
  return results;
}

}  // namespace pagoda
