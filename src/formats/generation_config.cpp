#include "formats/generation_config.h"

#include <algorithm>
#include <climits>
#include <iterator>
#include <utility>

#include "formats/config.h"

namespace pagoda {
namespace {

constexpr double kMinFactor = 1e-6;
constexpr double kMaxFactor = 100;

// Replaces the fields that `config` sets. The formats spell two of the keys differently.
void read_sampling(const Config& config, std::string_view temperature, std::string_view penalty, Sampling& sampling) {
  sampling.temperature = config.number(temperature, 0, kMaxFactor, sampling.temperature);
  sampling.repetition_penalty = config.number(penalty, kMinFactor, kMaxFactor, sampling.repetition_penalty);
  sampling.top_k = std::max(0, config.integer("top_k", -1, INT_MAX, sampling.top_k));  // -1 also means all
  sampling.top_p = config.number("top_p", kMinFactor, 1, sampling.top_p);
  sampling.min_p = config.number("min_p", 0, 1, sampling.min_p);
}

GenerationConfig from_folder(const ModelFiles& files) {
  GenerationConfig result;
  for (const char* name : {"config.json", "generation_config.json"}) {
    const Config config = Config::of_json(files, name);
    read_sampling(config, "temperature", "repetition_penalty", result.sampling);
    std::ranges::copy(config.integers("eos_token_id"), std::back_inserter(result.end_tokens));
  }
  return result;
}

GenerationConfig from_gguf(const ModelFiles& files) {
  GenerationConfig result;
  read_sampling(Config::of_gguf(files, "general.sampling."), "temp", "penalty_repeat", result.sampling);
  for (const char* key :
       {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"}) {
    const auto id = files.gguf()->get_or<int64_t>(key, -1);
    if (std::in_range<TokenId>(id)) result.end_tokens.push_back(static_cast<TokenId>(id));
  }
  return result;
}

}  // namespace

GenerationConfig read_generation_config(const ModelFiles& files) {
  GenerationConfig result = files.gguf() ? from_gguf(files) : from_folder(files);
  std::vector<TokenId>& ids = result.end_tokens;
  std::erase_if(ids, [](TokenId id) { return id < 0; });  // -1 stands for none
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return result;
}

}  // namespace pagoda
