#include "text/reply/markup.h"

#include <algorithm>

#include "text/grammar/grammar.h"

namespace pagoda::reply {

bool is_marker_byte(char byte) { return static_cast<uint8_t>(byte) >= grammar::kFirstMarkerByte; }

Markup::Markup(const Tokenizer& tokenizer, const Habits& habits) : tokenizer_(tokenizer), habits_(habits) {
  for (TokenId id = 0, size = tokenizer.size(); id < size; ++id) {
    if (tokenizer.is_special(id)) special_tokens_[tokenizer.bytes(id)] = id;
  }
  add(habits.calls->switches, !habits.replays_calls);
  if (habits.reasoning) add(habits.reasoning->switches, false);
}

// A marker that we write into messages reaches the model as text, so it may come back either way.
void Markup::add(std::span<const Switch> switches, bool is_text_in_prompts) {
  for (const Switch& each : switches) {
    std::string& bytes = bytes_by_marker_[each.marker] = each.marker;
    const std::optional<TokenId> special = special_token(each.marker);
    if (!special) continue;
    const size_t byte = grammar::kFirstMarkerByte + bytes_by_token_.size();
    PAGODA_CHECK(byte < grammar::kEndByte);
    if (!is_text_in_prompts) bytes = std::string(1, static_cast<char>(byte));
    bytes_by_token_[*special] = bytes;
  }
}

std::optional<TokenId> Markup::special_token(std::string_view spelling) const {
  const auto special = special_tokens_.find(spelling);
  return special == special_tokens_.end() ? std::nullopt : std::optional(special->second);
}

std::string_view Markup::marker_of(TokenId token) const {
  const auto marker = bytes_by_token_.find(token);
  return marker == bytes_by_token_.end() ? "" : marker->second;
}

std::vector<std::string_view> Markup::token_bytes(int token_count, std::span<const TokenId> end_tokens) const {
  static constexpr char kEnd = static_cast<char>(grammar::kEndByte);
  std::vector<std::string_view> tokens(token_count);
  for (TokenId id = 0; id < token_count; ++id) {
    const std::string_view bytes = tokenizer_.bytes(id);
    const bool is_text = !tokenizer_.is_special(id) && std::ranges::none_of(bytes, is_marker_byte);
    tokens[id] = is_text ? bytes : marker_of(id);
  }
  for (const TokenId id : end_tokens) tokens[id] = {&kEnd, 1};
  return tokens;
}

}  // namespace pagoda::reply
