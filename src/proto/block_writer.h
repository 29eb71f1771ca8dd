// What the dialects share whose reply is a list of blocks, each of which a stream opens, fills and closes in turn.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/dialect.h"

namespace pagoda {

// For a request with one choice.
class BlockWriter : public ReplyWriter {
 public:
  std::string whole(std::span<const Delta> choices, const Usage& usage) final;
  void append_event(std::string& out, const Delta& delta, const Usage& usage) final;
  void append_end(std::string& out, const Usage& usage) final;

 protected:
  struct Block {
    Piece::Kind kind;  // never kArguments
    std::string text;  // of a call, its arguments
    std::string name, call_id;
  };

  // The answer so far.
  struct Answer {
    std::vector<Block> blocks;
    std::optional<FinishReason> finish;
    std::string stop_string;
  };

  const Answer& answer() const { return answer_; }
  size_t last_index() const { return answer_.blocks.size() - 1; }

  virtual std::string document(const Usage& usage) const = 0;

  // The events. Those on a block are about the last one.
  virtual void append_start(std::string& out, const Usage& usage) = 0;
  virtual void append_open(std::string& out, const Block& block) = 0;
  virtual void append_text(std::string& out, const Block& block, std::string_view text) = 0;
  virtual void append_close(std::string& out, const Block& block) = 0;
  virtual void append_stop(std::string& out, const Usage& usage) = 0;

  void start_once(std::string& out, const Usage& usage);

  // `members` are those of the event's data besides its type, each after a comma.
  static void append_named_event(std::string& out, std::string_view type, std::string_view members);

 private:
  void add(const Delta& delta, std::string* events);

  Answer answer_;
  bool has_started_ = false;
};

}  // namespace pagoda
