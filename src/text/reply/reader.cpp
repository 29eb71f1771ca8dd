#include "text/reply/reader.h"

#include <algorithm>
#include <sstream>
#include <utility>

namespace pagoda::reply {
namespace {

using Kind = Piece::Kind;

constexpr size_t kMaxHeaderBytes = 512;
constexpr std::string_view kRecipient = "to=";
constexpr std::string_view kFunctions = "functions.";

struct Header {
  std::string name;
  bool is_analysis = false;
  std::string other_words;
};

Header parse_header(const std::string& text, bool has_channels) {
  Header header;
  std::istringstream words(text);
  if (!has_channels) words >> header.name;
  for (std::string word; words >> word;) {
    if (has_channels && word.starts_with(kRecipient)) {
      header.name = word.substr(kRecipient.size());
      if (header.name.starts_with(kFunctions)) header.name.erase(0, kFunctions.size());
    } else if (word == "analysis") {
      header.is_analysis = true;
    } else if (word != "assistant" && word != "commentary" && word != "final" && word != "json") {
      header.other_words += header.other_words.empty() ? word : " " + word;
    }
  }
  return header;
}

bool has_markers_in(const Reading& reading, Mode mode) {
  return std::ranges::any_of(reading.markers, [&](const Reading::Marker& marker) { return marker.from & mode; });
}

Mode first_mode(const Reading& reading) {
  if (reading.opening == Opening::kInReasoning) return kReasoning;
  return reading.opening == Opening::kInContent || !has_markers_in(reading, kStart) ? kContent : kStart;
}

}  // namespace

Reading::Reading(const Markup& markup, const AnswerRules& rules, Opening how)
    : syntax(markup.calls()), opening(how), needs_call(rules.tool_choice == ToolChoice::kRequired) {
  if (opening == Opening::kRaw) return;
  if (rules.tool_choice != ToolChoice::kNone) {
    for (const Tool& tool : rules.tools) names.push_back(tool.name);
  }
  // Content that follows a schema is JSON to the end, whatever its strings spell.
  const unsigned modes = rules.schema ? ~kContent : ~0U;
  const auto add = [&](std::span<const Switch> switches) {
    for (const auto& [from, marker, to] : switches) markers.push_back({from & modes, markup.bytes_of(marker), to});
  };
  if (markup.reasoning()) add(markup.reasoning()->switches);
  if (!names.empty() || syntax.channels) add(syntax.switches);
}

Reader::Reader(std::shared_ptr<const Reading> reading)
    : reading_(std::move(reading)),
      mode_(first_mode(*reading_)),
      follows_marker_(reading_->opening == Opening::kInReasoning || reading_->opening == Opening::kAfterReasoning) {}

void Reader::read(std::string_view text, std::vector<Piece>& pieces) {
  out_.swap(pieces);
  for (const char c : text) {
    held_ += c;
    match_markers();
  }
  out_.swap(pieces);
}

void Reader::end(bool was_cut, std::vector<Piece>& pieces) {
  out_.swap(pieces);
  const bool is_text = (mode_ & (kStart | kReasoning | kContent)) != 0;
  for (const char c : std::exchange(held_, {})) {
    if (is_text && !was_cut) take(c);
  }
  // What is cut before it names a function is only markup.
  if (was_cut) header_.clear();
  if (was_cut && mode_ == kObject && !object_.may_be_content()) {
    object_.end(out_);
  } else {
    leave_mode();
  }
  if (!follows_marker_ && mode_ != kReasoning) add_text(out_, Kind::kContent, gap_);
  out_.swap(pieces);
}

// Takes the held bytes, up to those that may yet become a marker.
void Reader::match_markers() {
  while (!held_.empty()) {
    bool may_match = false;
    for (const auto& [from, bytes, to] : reading_->markers) {
      if ((from & mode_) == 0 || bytes[0] != held_[0]) continue;
      // A JSON string may spell a marker, but cannot hold a line break: that shows a string that was never closed.
      const std::string whole = in_string() && !is_marker_byte(bytes[0]) ? bytes + '\n' : bytes;
      may_match |= whole.starts_with(held_);
      if (!held_.starts_with(whole)) continue;
      held_.erase(0, whole.size());
      switch_to(to);
      return match_markers();
    }
    if (may_match) return;
    const char c = held_[0];
    held_.erase(0, 1);
    if (!is_marker_byte(c)) take(c);
  }
}

bool Reader::in_string() const {
  return (mode_ == kObject && object_.in_string()) || (mode_ == kArguments && arguments_.in_string);
}

void Reader::switch_to(Mode mode) {
  if (mode == kBody) {
    open_body();
  } else {
    if (mode != kHeader || mode_ != kHeader) leave_mode();
    if (mode == kHeader) header_ += ' ';
    mode_ = mode;
  }
  gap_.clear();
  follows_marker_ = true;
}

// A call that is left unfinished is given as far as it goes, or else as content.
void Reader::leave_mode() {
  if (mode_ == kObject && object_.end(out_) == CallObject::Outcome::kNoCall) say(Kind::kContent, object_.text());
  if (mode_ == kArguments && !has_arguments_) add_text(out_, Kind::kArguments, "{}");
  if (mode_ == kHeader) {
    const Header header = parse_header(std::exchange(header_, {}), reading_->syntax.channels);
    const char* space = header.name.empty() || header.other_words.empty() ? "" : " ";
    say(header.is_analysis ? Kind::kReasoning : Kind::kContent, header.name + space + header.other_words);
  }
}

void Reader::open_body() {
  const Header header = parse_header(std::exchange(header_, {}), reading_->syntax.channels);
  if (header.name.empty() || reading_->names.empty()) {
    mode_ = header.is_analysis || !header.name.empty() ? kReasoning : kContent;
    return;
  }
  add_text(out_, Kind::kCall, header.name);
  mode_ = kArguments;
  arguments_ = {};
  has_arguments_ = false;
}

void Reader::take(char c) {
  if (mode_ == kStart) return take_at_start(c);
  if (mode_ == kCalls) return take_between_calls(c);
  if (mode_ == kObject) return take_in_object(c);
  if (mode_ == kHeader) return take_in_header(c);
  if (mode_ == kArguments) return take_in_arguments(c);
  say(mode_ == kReasoning ? Kind::kReasoning : Kind::kContent, {&c, 1});
}

void Reader::take_at_start(char c) {
  if (is_space(c)) return gap_.push_back(c);
  if (c == '{' && reading_->syntax.has_bare_calls && !reading_->names.empty()) {
    object_ = CallObject(reading_->needs_call ? nullptr : &reading_->names);
    mode_ = kObject;
  } else {
    mode_ = reading_->syntax.channels ? kHeader : kContent;
  }
  take(c);
}

void Reader::take_between_calls(char c) {
  if (is_space(c) || std::string_view("[],;}").find(c) != std::string_view::npos) return;
  const CallSyntax& syntax = reading_->syntax;
  mode_ = c == '{' ? kObject : syntax.has_headers && !syntax.channels ? kHeader : kContent;
  object_ = CallObject();
  take(c);
}

void Reader::take_in_object(char c) {
  const CallObject::Outcome outcome = object_.read(c, out_);
  if (outcome == CallObject::Outcome::kOpen) return;
  if (outcome == CallObject::Outcome::kNoCall) say(Kind::kContent, object_.text());
  if (outcome == CallObject::Outcome::kNoCall && object_.may_be_content()) {
    mode_ = kContent;
  } else {
    mode_ = kCalls;
    follows_marker_ = true;
  }
}

void Reader::take_in_header(char c) {
  header_ += c;
  const bool is_marked = header_[0] == ' ' || !reading_->syntax.channels;
  const bool may_be_header = is_marked || header_.starts_with(kRecipient) || kRecipient.starts_with(header_);
  if (may_be_header && header_.size() <= kMaxHeaderBytes) return;
  say(Kind::kContent, std::exchange(header_, {}));
  mode_ = kContent;
}

void Reader::take_in_arguments(char c) {
  if (!has_arguments_ && is_space(c)) return;
  has_arguments_ = true;
  add_text(out_, Kind::kArguments, {&c, 1});
  const int depth = arguments_.depth;
  arguments_.read(c);
  if (depth == 1 && arguments_.depth == 0) mode_ = kCalls;
}

// White space beside markup is dropped, and parts of one kind that markup parted are joined by a line break.
void Reader::say(Kind kind, std::string_view text) {
  const unsigned bit = 1U << static_cast<int>(kind);
  for (const char c : text) {
    if (is_space(c) && (follows_marker_ || has_markers_in(*reading_, mode_))) {
      gap_ += c;
      continue;
    }
    if (std::exchange(follows_marker_, false)) gap_.assign((kinds_said_ & bit) != 0, '\n');
    add_text(out_, kind, gap_ += c);
    gap_.clear();
    kinds_said_ |= bit;
  }
}

}  // namespace pagoda::reply
