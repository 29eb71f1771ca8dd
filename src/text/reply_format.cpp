// SCAFFOLD: plain text only.
#include "text/reply_format.h"

#include "text/text_stream.h"

namespace pagoda {

struct ReplyParser::State {
  TextStream text;
};
ReplyParser::ReplyParser(std::unique_ptr<State> state) : state_(std::move(state)) {}
ReplyParser::ReplyParser(const ReplyParser& other) : state_(std::make_unique<State>(*other.state_)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;
void ReplyParser::push(TokenId token, std::vector<Piece>& pieces) {
  if (std::string text = state_->text.push(token); !text.empty()) pieces.push_back({.text = std::move(text)});
}
void ReplyParser::flush(FinishReason, std::vector<Piece>& pieces) {
  if (std::string text = state_->text.flush(); !text.empty()) pieces.push_back({.text = std::move(text)});
}
std::optional<std::string_view> ReplyParser::stop_string() const {
  return state_->text.stopped() ? std::optional<std::string_view>("") : std::nullopt;
}

struct ReplyFormat::Parts {
  const Tokenizer& tokenizer;
  const ChatTemplate* chat_template;
  std::vector<TokenId> end_tokens;
};
ReplyFormat::ReplyFormat(const Tokenizer& tokenizer, const ChatTemplate* chat_template, int token_count,
                         std::span<const TokenId> end_tokens)
    : parts_(std::make_unique<Parts>(Parts{tokenizer, chat_template})) {
  for (const auto known : {end_tokens, tokenizer.end_tokens()}) {
    for (const TokenId id : known) {
      if (id >= 0 && id < token_count) parts_->end_tokens.push_back(id);
    }
  }
}
ReplyFormat::ReplyFormat(ReplyFormat&&) noexcept = default;
ReplyFormat::~ReplyFormat() = default;
std::string ReplyFormat::description() const { return "plain"; }
std::span<const TokenId> ReplyFormat::end_tokens() const { return parts_->end_tokens; }
std::vector<TokenId> ReplyFormat::encode(const Conversation& conversation) const {
  return parts_->chat_template->encode(*conversation.variables);
}
ReplyPlan ReplyFormat::plan(const Request& request, std::span<const TokenId>) const {
  const bool is_chat = std::holds_alternative<Conversation>(request.prompts.front());
  return {nullptr, ReplyParser(std::make_unique<ReplyParser::State>(
                       ReplyParser::State{TextStream(parts_->tokenizer, request.stop_strings, is_chat)}))};
}

}  // namespace pagoda
