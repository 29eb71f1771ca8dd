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

// A warp works on the same page of every stage, alone or with others. A thread has one piece of some of its tokens.
template <int kDim, int kThreads>
struct Stages {
  static constexpr int kTokens = stage_tokens(kDim);
  static constexpr int kPieces = kDim / 8;  // of a row
  static constexpr int kPages = kTokens / kPageTokens;
  static constexpr int kPageThreads = kThreads / kPages;
  static constexpr int kRounds = kPageTokens * kPieces / kPageThreads;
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
    const int position = begin + page() * kPageTokens;
    const PageId id = table[static_cast<unsigned>(least(position, task_end - 1) - task_begin) / kPageTokens];
    UNROLLED_FOR (side, 2) {
      const std::byte* sheet = pages.keys(id, block_x()) + side * pages.key_bytes;
      if (!has_codes(type(side))) {
        fetch_tile(sheet, task_end - position, tile(side, stage));
      } else if (position < task_end) {
        fetch_sheet(sheet, side);
      }
    }
  }

  // Once the stage has arrived. After a barrier the tiles are ready, and the next stage may be fetched.
  DEVICE void expand(int begin) const {
    Words first_centre{}, centre{};
    if (centres.values) {
      const int position = least(begin + page() * kPageTokens, task_end - 1);
      first_centre =
          load<Words>(centres.of(position + (position == 0 ? slot(0) : 0), block_x(), pages.shape) + column());
      centre = load<Words>(centres.of(position | 1, block_x(), pages.shape) + column());
    }
    // The values go first, while the centres arrive.
    if (has_codes(type(kValues))) visit_bits(type(kValues), [&]<int kBits>() { expand_side<kBits>(kValues, {}, {}); });
    if (has_codes(type(kKeys))) {
      visit_bits(type(kKeys), [&]<int kBits>() { expand_side<kBits>(kKeys, first_centre, centre); });
    }
  }

 private:
  static DEVICE int page() { return warp_index() & (kPages - 1); }
  static DEVICE unsigned place() { return static_cast<unsigned>(warp_index()) / kPages * kWarp + lane_index(); }
  static DEVICE int piece() { return place() % kPieces; }
  static DEVICE int slot(int round) { return round * (kPageThreads / kPieces) + place() % kPageThreads / kPieces; }
  static DEVICE std::byte* own_piece(std::byte* tile, int round) {
    return piece_at<kDim>(tile + page() * (kTileBytes / kPages), slot(round), piece());
  }

  // Where a head is padded, its last piece stands in.
  DEVICE int column() const { return least(8 * piece(), pages.shape.head_dim - 8); }

  DEVICE std::byte* area(int side) const { return memory + side * key_area_bytes; }
  DEVICE int bytes_of(int side) const { return side == kKeys ? pages.key_bytes : pages.value_bytes; }
  DEVICE std::byte* landing(int side) const { return area(side) + kTileBytes + page() * bytes_of(side); }

  // What lies past the task's end may be anything, so zeros take its place.
  DEVICE void fetch_tile(const std::byte* sheet, int tokens, std::byte* tile) const {
    UNROLLED_FOR (round, kRounds) {
      const std::byte* from = sheet + static_cast<unsigned>(slot(round) * pages.shape.head_dim + column()) * 2;
      copy_async(own_piece(tile, round), from, slot(round) < tokens);
    }
  }

  DEVICE void fetch_sheet(const std::byte* sheet, int side) const {
    constexpr int kMostPieces = sheet_bytes(kDim, CacheType::kQ8_0) / 16;
    UNROLLED_FOR (round, (kMostPieces + kPageThreads - 1) / kPageThreads) {
      const int at = 16 * (round * kPageThreads + place());
      if (at < bytes_of(side)) copy_async(landing(side) + at, sheet + at, true);
    }
  }

  // Past the task's end, any bytes will do: such scores are masked, and all values are finite.
  template <int kBits>
  DEVICE void expand_side(int side, const Words& first_centre, const Words& centre) const {
    constexpr int kAtOnce = kRounds < 4 ? kRounds : 4;  // since no load may pass a store
    const Sheet<kBits> sheet(landing(side), pages.shape.head_dim);
    UNROLLED_FOR (batch, kRounds / kAtOnce) {
      typename Sheet<kBits>::Coded coded[kAtOnce];
      UNROLLED_FOR (i, kAtOnce) coded[i] = sheet.read(slot(batch * kAtOnce + i), column());
      UNROLLED_FOR (i, kAtOnce) {
        const int round = batch * kAtOnce + i;
        store(own_piece(area(side), round), coded[i].expanded(round == 0 ? first_centre : centre));
      }
    }
  }
};

}  // namespace pagoda::cuda
