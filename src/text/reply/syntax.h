// The ways in which models write reasoning and tool calls, as data for one reader and one grammar.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace pagoda::reply {

// Where the reader is in an answer. A bit for each, so that several can share a switch.
enum Mode : unsigned {
  kStart = 1,  // before a part, whose kind is not yet known
  kReasoning = 2,
  kContent = 4,
  kCalls = 8,       // before a call, or between two
  kObject = 16,     // in a call that is one JSON object, with its name inside
  kHeader = 32,     // in a name or a channel, ahead of its body
  kArguments = 64,  // in the body of a call
  kBody = 128,      // never stayed in: the header says which mode follows
};

struct Switch {
  unsigned from;
  std::string_view marker;
  Mode to;
};

// Alternative spellings, for the grammar. Each is markers as they are written, with regular expressions between.
using Forms = std::vector<std::string_view>;

struct ReasoningSyntax {
  std::string_view open;  // what a prompt ends with, if it has begun the reasoning
  std::string_view close;
  Forms after_close;
  std::vector<Switch> switches;
};

struct CallSyntax {
  std::string_view name;
  std::string_view sign;  // how a template of this kind replays a call of `probe`, less all white space

  std::vector<Switch> switches;
  std::vector<std::string_view>
      end_markers;              // special tokens that end an answer, though a model's files may not say so
  bool has_headers = false;     // a name may come before the JSON, and not in it
  bool has_bare_calls = false;  // an answer that is a call needs no marker
  bool has_short_ids = false;   // its templates take only ids of 9 letters and digits
  const ReasoningSyntax* channels = nullptr;  // if every part of an answer has a header, and reasoning is one of them

  Forms before_content{""};
  Forms before_first_name;
  std::string_view after_content;  // the marker between content and a call
  Forms before_later_name;         // which follows that marker
  Forms before_arguments;
  Forms between_calls;  // none, where a call ends the answer
  Forms after_calls;
};

std::span<const CallSyntax> call_syntaxes();
const CallSyntax& hermes();
const CallSyntax& harmony();

// Those that are a pair of tags at the start of an answer.
std::span<const ReasoningSyntax> reasoning_tags();

}  // namespace pagoda::reply
