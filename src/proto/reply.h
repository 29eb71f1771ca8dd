// What goes back to a client, before a dialect spells it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sampling.h"

namespace pagoda {

constexpr std::string_view name_of(FinishReason reason) { return reason == FinishReason::kStop ? "stop" : "length"; }

struct ScoredToken {
  std::string_view bytes;  // the tokenizer's own; need not be whole characters
  float logprob = 0;
};

struct TokenScores {
  ScoredToken chosen;
  std::vector<ScoredToken> top;  // likeliest first
  int characters = 0;            // that begin in this token and are part of the text
  bool is_scored = true;         // a prompt's first token is not
};

// A stretch of what the model wrote, without its markup. Stretches of one kind that follow each other belong together,
// but each `kCall` starts a call of its own.
struct Piece {
  enum class Kind {
    kContent,
    kReasoning,
    kCall,       // the function's whole name
    kArguments,  // part of the JSON text of the latest call's arguments
  };

  Kind kind = Kind::kContent;
  std::string text;  // whole UTF-8 characters, and at least one

  bool operator==(const Piece&) const = default;
};

// A stretch of one choice's answer, or all of it.
struct Delta {
  int choice = 0;  // prompt × choices_per_prompt + the choice of that prompt
  std::vector<Piece> pieces;
  std::vector<TokenScores> scores;  // one for each token, if logprobs were asked for
  std::optional<FinishReason> finish;
  std::string stop_string;  // the one that ended the answer, if any
  std::vector<float> embedding;

  // Adds the stretch that follows.
  void extend(Delta more);

  std::string text_of(Piece::Kind kind) const;
};

struct Usage {
  int64_t prompt_tokens = 0;  // each prompt once, however many choices it has
  int64_t cached_tokens = 0;
  int64_t completion_tokens = 0;
  int64_t reasoning_tokens = 0;  // among those
};

}  // namespace pagoda
