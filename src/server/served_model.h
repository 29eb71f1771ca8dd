// SCAFFOLD
// A model as the API serves it, and how a request becomes work for its engine.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "formats/generation_config.h"
#include "proto/request.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace pagoda {

// Safe to use from several threads.
struct ServedModel {
  std::vector<std::string> names;  // its own, then the aliases
  const Tokenizer& tokenizer;
  const ChatTemplate* chat_template = nullptr;
  std::string chat_obstacle;  // without a template, why there is none
  GenerationConfig defaults;
  int token_count = 0;  // the ids that both the tokenizer and the embedding have
  int context_tokens = 0;
  int pool_pages = 0;
  Engine& engine;

  // Throws the API's 404 unless the model has this name.
  void check_name(std::string_view name) const;

  // One generation a prompt. Slow, as it renders and tokenises. Throws an ApiError for what the model cannot take.
  std::vector<Generation> prepare(const Request& request) const;
};

}  // namespace pagoda
