// Turns an answer's tokens into content, reasoning and tool calls as they come, and ends it at a stop string.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "proto/reply.h"
#include "proto/request.h"
#include "text/reply/reader.h"
#include "text/stop_strings.h"
#include "text/text_stream.h"

namespace pagoda {

// The joined pieces are the same however the text is cut into tokens. They hold no markup and no part of a stop
// string, and a call's arguments are never empty. Only content is searched for stop strings, after `min_tokens`.
class ReplyParser {
 public:
  // `ReplyFormat::plan` makes one. The tokenizer and the markup must outlive it.
  ReplyParser(const Tokenizer& tokenizer, const reply::Markup& markup, const Request& request, reply::Opening opening);

  // Appends what is now safe to send, which may be nothing.
  void push(TokenId token, std::vector<Piece>& pieces);

  // Appends what was held back, once no token follows. This too can find a stop string.
  // An answer that was cut short loses what may be the start of a marker.
  void flush(FinishReason reason, std::vector<Piece>& pieces);

  // The one that ended the answer, if any. It lasts as long as the parser.
  std::optional<std::string_view> stop_string() const { return stops_.match(); }

 private:
  void pass_on(std::vector<Piece>& pieces);

  const reply::Markup* markup_;  // null where special tokens stand for nothing
  TextStream text_;
  reply::Reader reader_;
  std::vector<Piece> read_;  // between the reader and the stop strings
  StopStrings stops_;
  int min_tokens_;
  int tokens_ = 0;
};

}  // namespace pagoda
