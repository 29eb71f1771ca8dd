#include "cli/llama_spellings.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "base/error.h"

namespace pagoda {
namespace {

struct Synonym {
  std::string_view theirs, ours;
};

constexpr Synonym kSynonyms[] = {
    {"-ctk", "--cache-type-k"}, {"-ctv", "--cache-type-v"}, {"--ctx-size", "--context"},
    {"-t", "--threads"},        {"-a", "--alias"},          {"--chat-template-file", "--chat-template"},
};

bool is_any(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

}  // namespace

std::vector<std::string> translate_llama_spellings(const std::vector<std::string>& arguments) {
  std::vector<std::string> ours;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& flag = arguments[i];
    const auto take_value = [&]() -> const std::string& {
      if (++i == arguments.size()) throw Error("{} needs a value", flag);
      return arguments[i];
    };
    if (const auto* synonym = std::ranges::find(kSynonyms, flag, &Synonym::theirs); synonym != std::end(kSynonyms)) {
      ours.emplace_back(synonym->ours);
    } else if (is_any(flag, {"-m", "--model", "-hf", "--hf-repo"})) {
      ours.push_back(take_value());
    } else if (is_any(flag, {"-ngl", "--gpu-layers", "--n-gpu-layers"})) {  // a model is never split between devices
      if (take_value() == "0") ours.emplace_back("--device=cpu");
    } else if (is_any(flag, {"-fa", "--flash-attn"})) {
      if (i + 1 < arguments.size() && is_any(arguments[i + 1], {"on", "off", "auto", "0", "1"})) ++i;
    } else if (is_any(flag, {"-np", "--parallel"})) {  // there are no slots to divide the context between
      take_value();
    } else if (!is_any(flag, {"--jinja", "-cb", "--cont-batching", "--metrics"})) {
      ours.push_back(flag);
    }
  }
  return ours;
}

}  // namespace pagoda
