// Splits an answer's text into content, reasoning and tool calls. It reads a byte at a time, so where the text was cut
// into tokens cannot matter.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "proto/request.h"
#include "text/reply/call_object.h"
#include "text/reply/markup.h"

namespace pagoda::reply {

// How a prompt leaves the answer.
enum class Opening { kFresh, kInReasoning, kAfterReasoning, kInContent, kRaw };

// What the readers of one prompt's answers share.
struct Reading {
  struct Marker {
    unsigned from;  // modes
    std::string bytes;
    Mode to;
  };

  Reading(const Markup& markup, const AnswerRules& rules, Opening how);

  const CallSyntax& syntax;
  Opening opening;
  std::vector<Marker> markers;
  std::vector<std::string> names;  // of the functions that may be called
  bool needs_call;
};

class Reader {
 public:
  explicit Reader(std::shared_ptr<const Reading> reading);

  // `text` is whole characters and marker bytes.
  void read(std::string_view text, std::vector<Piece>& pieces);
  void end(bool was_cut, std::vector<Piece>& pieces);

 private:
  void match_markers();
  bool in_string() const;
  void switch_to(Mode mode);
  void leave_mode();
  void open_body();

  void take(char c);
  void take_at_start(char c);
  void take_between_calls(char c);
  void take_in_object(char c);
  void take_in_header(char c);
  void take_in_arguments(char c);
  void say(Piece::Kind kind, std::string_view text);

  std::shared_ptr<const Reading> reading_;
  std::vector<Piece> out_;
  Mode mode_;
  std::string held_;         // what may become a marker
  std::string gap_;          // white space, which is dropped if a marker follows
  bool follows_marker_;      // with nothing said since
  unsigned kinds_said_ = 0;  // a bit for each

  CallObject object_;
  std::string header_;  // with a space for each marker
  JsonNesting arguments_;
  bool has_arguments_ = false;
};

}  // namespace pagoda::reply
