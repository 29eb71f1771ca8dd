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

PackedUpdates::PackedUpdates(std::span<const LowRank> updates, Arena& arena, ThreadPool& pool) {
  for (const LowRank& update : updates) {
    PAGODA_CHECK(update.adapter >= 0 && update.first_output % kPanel == 0 && update.down.rows == update.up.columns);
    PAGODA_CHECK(update.down.columns % kPanel == 0 && update.down.columns == updates[0].down.columns);
    adapters_.resize(std::max<size_t>(adapters_.size(), update.adapter + 1));
  }
  std::vector<size_t> places;  // of each update, among its adapter's
  for (const LowRank& update : updates) {
    Adapter& adapter = adapters_[update.adapter];
    const int outputs = static_cast<int>(update.up.rows), ranks = static_cast<int>(update.down.rows);
    uint16_t* panels = allocate(size_t{kPanel} * ranks * (ceil_div(outputs, kPanel) + 2), arena) + kPanel * ranks;
    places.push_back(adapter.ups.size());
    adapter.ups.push_back({update.first_output, outputs, adapter.ranks, ranks, panels});
    adapter.ranks += ranks;
  }
  for (Adapter& adapter : adapters_) {
    adapter.ranks = round_up(adapter.ranks, kRankTile);
    adapter.down = allocate(adapter.ranks * updates[0].down.columns, arena);
    adapter.scales.resize(adapter.ranks);
    most_ranks_ = std::max(most_ranks_, adapter.ranks);
  }
  pool.run(static_cast<int>(updates.size()), [&](int index, int /*thread*/) {
    Adapter& adapter = adapters_[updates[index].adapter];
    const Up& up = adapter.ups[places[index]];
    std::fill_n(&adapter.scales[up.first_rank], up.ranks, pack(updates[index], up.first_rank, adapter.down, up.panels));
  });
}

uint16_t* PackedUpdates::allocate(size_t values, Arena& arena) {
  return reinterpret_cast<uint16_t*>(memory_.emplace_back(arena.allocate(values * sizeof(uint16_t))).get());
}

}  // namespace pagoda::cpu
