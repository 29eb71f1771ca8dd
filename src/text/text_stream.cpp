#include "text/text_stream.h"

#include "text/utf8.h"

namespace pagoda {

TextStream::TextStream(const Tokenizer& tokenizer, std::span<const std::string> stop_strings, bool starts_text)
    : tokenizer_(&tokenizer), stops_(stop_strings), drop_space_(starts_text && tokenizer.pads_first_word()) {}

std::string TextStream::push(TokenId token) {
  std::string_view bytes = tokenizer_->bytes(token);
  if (bytes.empty() || tokenizer_->is_special(token)) return {};
  if (drop_space_ && bytes.starts_with(' ')) bytes.remove_prefix(1);
  drop_space_ = false;
  bytes_ += bytes;
  return stops_.pass(take_characters(), false);
}

std::string TextStream::flush() {
  const std::string_view rest = bytes_.empty() ? "" : utf8::kReplacement;
  bytes_.clear();
  return stops_.pass(rest, true);
}

std::string TextStream::take_characters() {
  std::string text;
  std::string_view rest = bytes_;
  while (!rest.empty()) {
    const utf8::Char next = utf8::first(rest);
    if (next.form == utf8::Form::kCutOff) break;
    text += next.form == utf8::Form::kValid ? rest.substr(0, next.size) : utf8::kReplacement;
    rest.remove_prefix(next.size);
  }
  bytes_.erase(0, bytes_.size() - rest.size());
  return text;
}

}  // namespace pagoda
