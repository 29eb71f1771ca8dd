// Turns an answer's tokens into content, reasoning and tool calls as they come, and ends it at a stop string.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "proto/reply.h"

namespace pagoda {

// The joined pieces are the same however the text is cut into tokens. They hold no markup and no part of a stop
// string, and a call's arguments are never empty. Only content is searched for stop strings, from `min_tokens` on.
class ReplyParser {
 public:
  struct State;

  explicit ReplyParser(std::unique_ptr<State> state);  // `ReplyFormat::plan` makes one
  ReplyParser(const ReplyParser& other);
  ReplyParser(ReplyParser&&) noexcept;
  ~ReplyParser();

  // Appends what is now safe to send, which may be nothing.
  void push(TokenId token, std::vector<Piece>& pieces);

  // Appends what was held back, once no token follows. This too can find a stop string.
  // An answer that was cut short loses what may be the start of a marker.
  void flush(FinishReason reason, std::vector<Piece>& pieces);
  void flush(std::vector<Piece>& pieces) { flush(FinishReason::kStop, pieces); }  // SCAFFOLD

  // The one that ended the answer, if any. It lasts as long as the parser.
  std::optional<std::string_view> stop_string() const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace pagoda
