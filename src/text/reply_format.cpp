#include "text/reply_format.h"

#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>

#include "text/grammar/grammar_constraint.h"
#include "text/reply/grammar_cache.h"
#include "text/reply/replay.h"

namespace pagoda {
namespace {

using reply::Opening;

constexpr size_t kTailTokens = 64;  // enough for a header that is spelled a byte a token

}  // namespace

struct ReplyFormat::Parts {
  Parts(const Tokenizer& its_tokenizer, const ChatTemplate* its_template, int its_token_count)
      : tokenizer(its_tokenizer),
        chat_template(its_template),
        token_count(its_token_count),
        markup(tokenizer, chat_template ? reply::find_habits(*chat_template) : reply::Habits()) {}

  void add_end_tokens(std::span<const TokenId> named);
  Opening opening_of(std::span<const TokenId> prompt) const;
  std::shared_ptr<const grammar::TokenIndex> token_index();

  const Tokenizer& tokenizer;
  const ChatTemplate* chat_template;
  int token_count;
  reply::Markup markup;
  std::vector<TokenId> end_tokens;
  reply::GrammarCache grammars;
  std::once_flag index_once;
  std::shared_ptr<const grammar::TokenIndex> index;
};

void ReplyFormat::Parts::add_end_tokens(std::span<const TokenId> named) {
  for (const auto known : {named, tokenizer.end_tokens()}) {
    std::ranges::copy_if(known, std::back_inserter(end_tokens),
                         [&](TokenId id) { return id >= 0 && id < token_count; });
  }
  for (const std::string_view marker : markup.calls().end_markers) {
    const std::optional<TokenId> id = markup.special_token(marker);
    if (id && *id < token_count) end_tokens.push_back(*id);
  }
  std::ranges::sort(end_tokens);
  end_tokens.erase(std::unique(end_tokens.begin(), end_tokens.end()), end_tokens.end());
}

Opening ReplyFormat::Parts::opening_of(std::span<const TokenId> prompt) const {
  const reply::ReasoningSyntax* reasoning = markup.reasoning();
  if (!reasoning) return Opening::kFresh;
  std::string tail;
  for (const TokenId token : prompt.last(std::min(prompt.size(), kTailTokens))) tail += tokenizer.bytes(token);
  while (!tail.empty() && reply::is_space(tail.back())) tail.pop_back();
  if (tail.ends_with(reasoning->open)) return Opening::kInReasoning;
  if (markup.calls().channels) return tail.ends_with("<|message|>") ? Opening::kInContent : Opening::kFresh;
  return tail.ends_with(reasoning->close) ? Opening::kAfterReasoning : Opening::kFresh;
}

// Built for the first request that needs it, so that the server starts no later.
std::shared_ptr<const grammar::TokenIndex> ReplyFormat::Parts::token_index() {
  std::call_once(index_once, [&] {
    index = std::make_shared<const grammar::TokenIndex>(markup.token_bytes(token_count, end_tokens));
  });
  return index;
}

ReplyFormat::ReplyFormat(const Tokenizer& tokenizer, const ChatTemplate* chat_template, int token_count,
                         std::span<const TokenId> end_tokens)
    : parts_(std::make_unique<Parts>(tokenizer, chat_template, token_count)) {
  parts_->add_end_tokens(end_tokens);
}

ReplyFormat::ReplyFormat(ReplyFormat&&) noexcept = default;
ReplyFormat::~ReplyFormat() = default;

std::string ReplyFormat::description() const {
  if (!parts_->chat_template) return "no chat template, so no tools";
  const reply::Habits& habits = parts_->markup.habits();
  std::string text = fmt::format("tool calls in the {} format", habits.calls->name);
  if (!habits.lists_tools) text += ", which we explain to the model, as its template has none that we read";
  if (habits.reasoning) text += fmt::format("; reasoning after {}", habits.reasoning->open);
  return text;
}

std::span<const TokenId> ReplyFormat::end_tokens() const { return parts_->end_tokens; }

std::vector<TokenId> ReplyFormat::encode(const Conversation& conversation) const {
  if (!reply::involves_tools(*conversation.variables)) return parts_->chat_template->encode(*conversation.variables);
  Json variables = *conversation.variables;
  reply::adapt_to_template(variables, parts_->markup.habits());
  return parts_->chat_template->encode(variables);
}

ReplyPlan ReplyFormat::plan(const Request& request, std::span<const TokenId> prompt, CacheGroup group) const {
  const bool is_chat = std::holds_alternative<Conversation>(request.prompts.front());
  const Opening opening = is_chat ? parts_->opening_of(prompt) : Opening::kRaw;
  ReplyPlan plan{nullptr, ReplyParser(parts_->tokenizer, parts_->markup, request, opening)};
  if (!reply::needs_grammar(parts_->markup, request.rules)) return plan;
  if (parts_->end_tokens.empty()) throw Error("This model names no end token, so a constrained answer could not end.");
  plan.constraint =
      make_constraint(parts_->grammars.get(parts_->markup, request.rules, opening, group), parts_->token_index());
  return plan;
}

}  // namespace pagoda
