#include "kernels/cpu/packed_updates.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/units.h"
#include "kernels/codec.h"

namespace pagoda::cpu {
namespace {

// Writes each value to `place(row, column)`, divided by the returned power of two. That puts the largest near the top
// of F16's range, so that small ones keep their precision too.
template <class Place>
float write_scaled(const TensorView& tensor, const Place& place) {
  const std::vector<float> values = dequantize(tensor);
  float largest = 0x1p-40F;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const float unit = std::exp2(std::logb(largest) - 14);
  const float* value = values.data();
  for (int64_t row = 0; row < tensor.rows; ++row) {
    for (int64_t column = 0; column < tensor.columns; ++column) place(row, column) = float_to_f16(*value++ / unit);
  }
  return unit;
}

// Returns the scale of its ranks.
float pack(const LowRank& update, int first_rank, uint16_t* down, uint16_t* up) {
  const float down_unit = write_scaled(update.down, [&](int64_t row, int64_t column) -> uint16_t& {
    const int64_t rank = first_rank + row;
    const int64_t panel = (rank / kRankTile * update.down.columns + column) / kPanel;
    return down[(panel * kRankTile + rank % kRankTile) * kPanel + column % kPanel];
  });
  const float up_unit = write_scaled(update.up, [&](int64_t output, int64_t rank) -> uint16_t& {
    return up[(output / kPanel * update.up.columns + rank) * kPanel + output % kPanel];
  });
  return update.scale * down_unit * up_unit;
}

}  // namespace

template <class T>
T* PackedUpdates::allocate(size_t count, Arena& arena) {
  return reinterpret_cast<T*>(memory_.emplace_back(arena.allocate(count * sizeof(T))).get());
}

PackedUpdates::PackedUpdates(std::span<const LowRank> updates, Arena& arena, ThreadPool& pool) {
  if (updates.empty()) return;
  std::vector<LowRank> sorted(updates.begin(), updates.end());
  std::ranges::stable_sort(sorted, {}, &LowRank::adapter);
  const int64_t inputs = sorted[0].down.columns;
  PAGODA_CHECK(sorted[0].adapter >= 0 && inputs % kPanel == 0);
  adapters_.resize(sorted.back().adapter + 1);
  ups_.reserve(sorted.size());
  for (const LowRank& update : sorted) {
    PAGODA_CHECK(update.first_output % kPanel == 0 && update.down.columns == inputs);
    PAGODA_CHECK(update.down.rows == update.up.columns);
    Adapter& adapter = adapters_[update.adapter];
    const int outputs = static_cast<int>(update.up.rows), ranks = static_cast<int>(update.down.rows);
    auto* panels = allocate<uint16_t>(size_t{kPanel} * ranks * (ceil_div(outputs, kPanel) + 2), arena);
    ups_.push_back({update.first_output, outputs, adapter.ranks, ranks, panels + kPanel * ranks});
    adapter.ups = std::span(ups_).last(adapter.ups.size() + 1);
    adapter.ranks += ranks;
  }
  for (Adapter& adapter : adapters_) {
    if (adapter.ranks == 0) continue;
    adapter.ranks = round_up(adapter.ranks, kRankTile);
    adapter.scales = allocate<float>(adapter.ranks, arena);
    adapter.down = allocate<uint16_t>(adapter.ranks * inputs, arena);
    most_ranks_ = std::max(most_ranks_, adapter.ranks);
  }
  pool.run(static_cast<int>(sorted.size()), [&](int index, int /*thread*/) {
    const Adapter& adapter = adapters_[sorted[index].adapter];
    const Up& up = ups_[index];
    std::fill_n(adapter.scales + up.first_rank, up.ranks, pack(sorted[index], up.first_rank, adapter.down, up.panels));
  });
}

}  // namespace pagoda::cpu
