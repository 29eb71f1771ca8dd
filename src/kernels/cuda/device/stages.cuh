// The way of a task's keys and values from their pages to 16-bit tiles in shared memory, a stage of tokens at a time.
//
// Keys and values each have an area. A 16-bit type arrives in one of its two tiles while the other is in use. A
// quantised type arrives as it is behind a single tile, into which the block then expands it. So the types are told
// apart as the kernel runs, and the tensor cores' code is the same for all.
#pragma once

#include "kernels/cuda/device/sheet.cuh"

namespace pagoda::cuda {

// The same 16 bytes of eight rows in a run fall into eight different banks.
template <int kDim>
DEVICE std::byte* piece_at(std::byte* rows, int row, int piece) {
  return rows + row * 2 * kDim + (piece ^ (row & 7)) * 16;
}

template <int kDim, int kThreads>
struct Stages {
  static constexpr int kTokens = stage_tokens(kDim);
  static constexpr int kPieces = kDim / 8;  // of a row
  static constexpr int kPages = kTokens / kPageTokens;
  static constexpr int kTileBytes = kTokens * 2 * kDim;
  static constexpr int kKeys = 0, kValues = 1;  // the sides

  const Pages& pages;
  const Centres& centres;
  const PageId* table;  // from the task's beginning on
  int task_begin;
  int task_end;
  std::byte* memory;
  int key_area_bytes;

  DEVICE CacheType type(int side) const { return side == kKeys ? pages.types.keys : pages.types.values; }
  DEVICE bool need_expanding() const { return has_codes(type(kKeys)) || has_codes(type(kValues)); }

  DEVICE std::byte* tile(int side, int stage) const {
    return area(side) + (has_codes(type(side)) ? 0 : stage * kTileBytes);
  }

  DEVICE void fetch(int begin, int stage) const {
    UNROLLED_FOR (side, 2) has_codes(type(side)) ? fetch_sheets(side, begin) : fetch_tile(side, begin, stage);
  }

  // Once the stage has arrived. After a barrier the tiles are ready, and the next stage may be fetched.
  DEVICE void expand(int begin) const {
    UNROLLED_FOR (side, 2) {
      if (has_codes(type(side))) visit_bits(type(side), [&]<int kBits>() { expand_side<kBits>(side, begin); });
    }
  }

 private:
  DEVICE std::byte* area(int side) const { return memory + side * key_area_bytes; }

  DEVICE const std::byte* sheet_in_page(int side, int position) const {
    const PageId page = table[static_cast<unsigned>(position - task_begin) / kPageTokens];
    return pages.keys(page, block_x()) + side * pages.key_bytes;
  }

  DEVICE int bytes_of(int side) const { return side == kKeys ? pages.key_bytes : pages.value_bytes; }
  DEVICE std::byte* sheet_in_stage(int side, int page) const { return area(side) + kTileBytes + page * bytes_of(side); }

  // What lies past the task's end may be anything, so zeros take its place.
  DEVICE void fetch_tile(int side, int begin, int stage) const {
    const int dim = pages.shape.head_dim, piece = thread_index() % kPieces;
    UNROLLED_FOR (round, kTokens * kPieces / kThreads) {
      const int token = round * (kThreads / kPieces) + thread_index() / kPieces;
      const bool wanted = begin + token < task_end && 8 * piece < dim;
      const int offset = wanted ? (token % kPageTokens * dim + 8 * piece) * 2 : 0;
      copy_async(piece_at<kDim>(tile(side, stage), token, piece),
                 sheet_in_page(side, wanted ? begin + token : begin) + offset, wanted);
    }
  }

  DEVICE void fetch_sheets(int side, int begin) const {
    static_assert(kPages <= kThreads / kWarp);
    const int page = warp_index(), position = begin + page * kPageTokens;
    if (page >= kPages || position >= task_end) return;
    const std::byte* from = sheet_in_page(side, position);
    for (int at = 16 * lane_index(); at < bytes_of(side); at += 16 * kWarp) {
      copy_async(sheet_in_stage(side, page) + at, from + at, true);
    }
  }

  // With no branch on what is wanted, the loads of all rounds go together. All bytes decode, and none are outside the
  // area.
  template <int kBits>
  DEVICE void expand_side(int side, int begin) const {
    const int dim = pages.shape.head_dim, piece = thread_index() % kPieces, own_piece = least(piece, dim / 8 - 1);
    UNROLLED_FOR (round, kTokens * kPieces / kThreads) {
      const int token = round * (kThreads / kPieces) + thread_index() / kPieces;
      Words centre{};
      if (side == kKeys && centres.values) {
        centre = load<Words>(centres.of(least(begin + token, task_end - 1), block_x(), pages.shape) + 8 * own_piece);
      }
      const Sheet<kBits> sheet(sheet_in_stage(side, token / kPageTokens), dim);
      const Words values = sheet.read(token % kPageTokens * (dim / 8) + own_piece, centre);
      const bool wanted = begin + token < task_end && piece == own_piece;
      store(piece_at<kDim>(area(side), token, piece), wanted ? values : Words{});
    }
  }
};

}  // namespace pagoda::cuda
