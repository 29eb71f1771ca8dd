#include "kernels/cuda/adapters.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/units.h"
#include "kernels/cuda/weight_layout.h"

namespace pagoda::cuda {
namespace {

constexpr int kOctet = 8;

int ranks_of(const LowRank& update) { return round_up(static_cast<int>(update.down.rows), kOctet); }
int tiles_of(const LowRank& update) { return ceil_div(static_cast<int>(update.up.rows), kTileRows); }

// Where the updates go. Each adapter's ranks lie together in whole tiles of one down matrix.
struct Placing {
  std::vector<TileRange> ranges;  // by adapter
  std::vector<int> first_ranks;   // by update, within its adapter's
  TensorView down;                // without its values
  int output_tiles = 0;
  size_t up_values = 0;

  explicit Placing(std::span<const LowRank> updates) {
    PAGODA_CHECK(!updates.empty());
    std::vector<int> ranks(std::ranges::max(updates, {}, &LowRank::adapter).adapter + 1);
    for (const LowRank& update : updates) {
      first_ranks.push_back(ranks[update.adapter]);
      ranks[update.adapter] += ranks_of(update);
      output_tiles = std::max(output_tiles, update.first_output / kTileRows + tiles_of(update));
      up_values += static_cast<size_t>(tiles_of(update)) * kTileRows * ranks_of(update);
    }
    int tiles = 0;
    for (const int count : ranks) tiles += ranges.emplace_back(tiles, ceil_div(count, kTileRows)).count;
    down = {DType::kF32, int64_t{tiles} * kTileRows, updates[0].down.columns};
  }

  size_t lifts() const { return output_tiles * ranges.size(); }
};

// Brings the largest value to between ½ and 1, so that F16 holds them at any size. Returns the factor that undoes it.
float level_out(std::vector<float>& values) {
  float peak = 0;
  for (const float value : values) peak = std::max(peak, std::abs(value));
  int exponent = 0;
  std::frexp(peak, &exponent);
  for (float& value : values) value = std::ldexp(value, -exponent);
  return std::ldexp(1.0F, exponent);
}

// In the order that Lift describes.
void append_up(const LowRank& update, std::span<const float> values, std::vector<uint16_t>& up) {
  const size_t first = up.size(), tile_values = static_cast<size_t>(ranks_of(update)) * kTileRows;
  up.resize(first + tiles_of(update) * tile_values);
  for (int64_t output = 0; output < update.up.rows; ++output) {
    uint16_t* own = &up[first + output / kTileRows * tile_values + output % kTileRows * kOctet];
    for (int64_t rank = 0; rank < update.up.columns; ++rank) {
      own[rank / kOctet * kOctet * kTileRows + rank % kOctet] = float_to_f16(values[output * update.up.columns + rank]);
    }
  }
}

}  // namespace

DeviceUpdates::DeviceUpdates(std::span<const LowRank> updates, Queue& queue) {
  Placing placing(updates);
  adapters_ = static_cast<int>(placing.ranges.size());
  most_tiles_ = std::ranges::max(placing.ranges, {}, &TileRange::count).count;
  output_tiles_ = placing.output_tiles;

  std::vector<float> down(placing.down.rows * placing.down.columns);
  std::vector<uint16_t> up;
  std::vector<Lift> lifts(placing.lifts());
  for (size_t i = 0; i < updates.size(); ++i) {
    const LowRank& update = updates[i];
    std::vector<float> own_down = dequantize(update.down), own_up = dequantize(update.up);
    Lift lift{static_cast<uint32_t>(up.size() / kOctet), placing.first_ranks[i], ranks_of(update),
              update.scale * level_out(own_down) * level_out(own_up)};
    const int first_row = placing.ranges[update.adapter].first * kTileRows + lift.first_rank;
    std::ranges::copy(own_down, &down[first_row * placing.down.columns]);
    append_up(update, own_up, up);
    for (int tile = 0; tile < tiles_of(update); ++tile, lift.first_octet += lift.ranks * kTileRows / kOctet) {
      Lift& place = lifts[(update.first_output / kTileRows + tile) * adapters_ + update.adapter];
      PAGODA_CHECK(place.ranks == 0);
      place = lift;
    }
  }
  placing.down.data = reinterpret_cast<const std::byte*>(down.data());
  down_ = DeviceMatrix::joined({&placing.down, 1}, queue, 1);
  ranges_ = queue.upload(placing.ranges);
  up_ = queue.upload(up);
  lifts_ = queue.upload(lifts);
}

uint64_t DeviceUpdates::resident_bytes(std::span<const LowRank> updates) {
  const Placing placing(updates);
  return allocated_bytes(DeviceMatrix::packed_bytes(placing.down)) + placing.ranges.size() * sizeof(TileRange) +
         allocated_bytes(placing.up_values * sizeof(uint16_t)) + allocated_bytes(placing.lifts() * sizeof(Lift));
}

void Adapters::use(std::span<const int> token_adapters) {
  staged_.reset();
  token_adapters_.assign(token_adapters.begin(), token_adapters.end());
  teams_.clear();
  for (int token = 0; token < std::ssize(token_adapters); ++token) {
    const int adapter = token_adapters[token];
    if (adapter == kNoAdapter) continue;
    const bool joins = token > 0 && token_adapters[token - 1] == adapter && teams_.back().rows < kLowerTokens;
    ++(joins ? teams_.back() : teams_.emplace_back(adapter, token, 0)).rows;
  }
  // Rounded up, so that one graph serves many mixes of adapters.
  if (!teams_.empty()) teams_.resize(std::bit_ceil(teams_.size()));
}

std::array<Lifting, 2> Adapters::lower(const Inputs& in, int tokens, const Updates* first, const Updates* second) {
  if (teams_.empty() || (!first && !second)) return {};
  PAGODA_CHECK(tokens <= std::ssize(token_adapters_));
  if (!staged_ || staged_->step != queue_.step()) {
    staged_ = {queue_.step(), queue_.stage<int>(token_adapters_), queue_.stage<Team>(teams_)};
  }
  const std::array updates{static_cast<const DeviceUpdates*>(first), static_cast<const DeviceUpdates*>(second)};
  std::array<Lowering, 2> lowerings;
  for (const int i : {0, 1}) lowerings[i] = updates[i] ? updates[i]->lowering() : Lowering{};
  const int tiles = lowerings[0].most_tiles + lowerings[1].most_tiles, ranks = tiles * kTileRows;
  float* lowered = lowered_.reserve(queue_, static_cast<size_t>(std::max(tokens, queue_.card().batch_tokens)) * ranks);

  const auto& kernel = queue_.kernels().lower;
  const int threads = std::min(lowerings[first ? 0 : 1].down.slabs * kWarp, kernel.threads);
  queue_.launch(kernel, {tiles, static_cast<int>(teams_.size()), threads},
                {lowerings[0], lowerings[1], in, staged_->teams, {lowered, tokens, ranks, static_cast<size_t>(ranks)}});

  std::array<Lifting, 2> liftings;
  for (const int i : {0, 1}) {
    if (updates[i]) liftings[i] = updates[i]->lifting(staged_->token_adapters, lowered, ranks);
    lowered += lowerings[i].most_tiles * kTileRows;
  }
  return liftings;
}

}  // namespace pagoda::cuda
