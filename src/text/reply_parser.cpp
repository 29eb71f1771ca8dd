#include "text/reply_parser.h"

namespace pagoda {

ReplyParser::ReplyParser(const Tokenizer& tokenizer, const reply::Markup& markup, const Request& request,
                         reply::Opening opening)
    : markup_(opening == reply::Opening::kRaw && !request.rules.schema ? nullptr : &markup),
      text_(tokenizer, opening != reply::Opening::kRaw),
      reader_(std::make_shared<const reply::Reading>(markup, request.rules, opening)),
      stops_(request.stop_strings),
      min_tokens_(request.min_tokens) {}

void ReplyParser::push(TokenId token, std::vector<Piece>& pieces) {
  ++tokens_;
  const std::string_view marker = markup_ ? markup_->marker_of(token) : "";
  reader_.read(marker.empty() ? text_.push(token) : text_.flush().append(marker), read_);
  pass_on(pieces);
}

void ReplyParser::flush(FinishReason reason, std::vector<Piece>& pieces) {
  reader_.read(text_.flush(), read_);
  reader_.end(reason != FinishReason::kStop, read_);
  pass_on(pieces);
  reply::add_text(pieces, Piece::Kind::kContent, stops_.flush());
}

void ReplyParser::pass_on(std::vector<Piece>& pieces) {
  for (const auto& [kind, text] : read_) {
    const bool is_content = kind == Piece::Kind::kContent;
    reply::add_text(pieces, Piece::Kind::kContent,
                    is_content ? stops_.pass(text, tokens_ > min_tokens_) : stops_.flush());
    if (!is_content && !stops_.match()) reply::add_text(pieces, kind, text);
  }
  read_.clear();
}

}  // namespace pagoda
