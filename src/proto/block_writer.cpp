#include "proto/block_writer.h"

#include "proto/json_text.h"

namespace pagoda {

std::string BlockWriter::whole(std::span<const Delta> choices, const Usage& usage) {
  add(choices.front(), nullptr);
  return document(usage);
}

void BlockWriter::append_event(std::string& out, const Delta& delta, const Usage& usage) {
  start_once(out, usage);
  add(delta, &out);
}

void BlockWriter::append_end(std::string& out, const Usage& usage) {
  if (!answer_.blocks.empty()) append_close(out, answer_.blocks.back());
  append_stop(out, usage);
}

void BlockWriter::start_once(std::string& out, const Usage& usage) {
  if (!std::exchange(has_started_, true)) append_start(out, usage);
}

void BlockWriter::add(const Delta& delta, std::string* events) {
  using enum Piece::Kind;
  std::vector<Block>& blocks = answer_.blocks;
  for (const Piece& piece : delta.pieces) {
    const bool is_call = piece.kind == kCall;
    if (is_call || blocks.empty() || (piece.kind != kArguments && piece.kind != blocks.back().kind)) {
      if (events && !blocks.empty()) append_close(*events, blocks.back());
      blocks.push_back(is_call ? Block{.kind = kCall, .name = piece.text, .call_id = random_call_id()}
                               : Block{piece.kind});
      if (events) append_open(*events, blocks.back());
    }
    if (is_call) continue;
    blocks.back().text += piece.text;
    if (events) append_text(*events, blocks.back(), piece.text);
  }
  answer_.finish = delta.finish;
  answer_.stop_string = delta.stop_string;
}

void BlockWriter::append_named_event(std::string& out, std::string_view type, std::string_view members) {
  append(out, "event: {0}\ndata: {{\"type\":\"{0}\"{1}}}\n\n", type, members);
}

}  // namespace pagoda
