#include "proto/reply.h"

#include <algorithm>
#include <iterator>

namespace pagoda {

void Delta::extend(Delta more) {
  for (Piece& piece : more.pieces) {
    if (!pieces.empty() && pieces.back().kind == piece.kind && piece.kind != Piece::Kind::kCall) {
      pieces.back().text += piece.text;
    } else {
      pieces.push_back(std::move(piece));
    }
  }
  std::ranges::move(more.scores, std::back_inserter(scores));
  choice = more.choice;
  finish = more.finish;
  stop_string = std::move(more.stop_string);
  embedding = std::move(more.embedding);
}

std::string Delta::text_of(Piece::Kind kind) const {
  std::string text;
  for (const Piece& piece : pieces) {
    if (piece.kind == kind) text += piece.text;
  }
  return text;
}

}  // namespace pagoda
