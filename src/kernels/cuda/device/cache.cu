// The kernels that write pages.
#include "kernels/cuda/device/sheet.cuh"

namespace pagoda::cuda {
namespace {

// For a centre, and for a quantised key's distance from it. Their sum then fits F16, whatever the scale.
constexpr float kKeyLimit = 24576;

// RoPE's sines and cosines, once a step for all layers and heads. A block for each token, and a thread for each pair.
struct Turns {
  using Arguments = TurnsArguments;
  static constexpr int kThreads = kMaxHeadDim / 2, kBlocks = 1, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    if (thread_index() >= a.pairs) return;
    const float angle = static_cast<float>(a.positions[block_x()]) * a.frequencies[thread_index()];
    a.out[block_x() * a.pairs + thread_index()] = {cosf(angle) * a.magnitude, sinf(angle) * a.magnitude};
  }
};

// One head in the lanes of a warp, as the pairs that RoPE turns.
class Head {
 public:
  static constexpr int kSharedBytes = kMaxHeadDim * sizeof(float);  // for each warp

  DEVICE Head(const float* from, int dim, bool interleaved) : dim_(dim), interleaved_(interleaved) {
    each([&](float& value, int at) { value = from[at]; });
  }

  template <class Visit>
  DEVICE void each(const Visit& visit) {
    UNROLLED_FOR (round, kRounds) {
      if (2 * pair(round) >= dim_) continue;
      UNROLLED_FOR (i, 2) visit(values_[round][i], interleaved_ ? 2 * pair(round) + i : pair(round) + i * dim_ / 2);
    }
  }

  DEVICE void normalize(const NormView& norm) {
    if (norm.kind == NormKind::kLayer) {
      float sum = 0;
      each([&](float value, int) { sum += value; });
      const float mean = across_lanes<Sum>(sum) / dim_;
      each([&](float& value, int) { value -= mean; });
    }
    float squares = 0;
    each([&](float value, int) { squares += value * value; });
    const float gain = 1 / sqrtf(across_lanes<Sum>(squares) / dim_ + norm.epsilon);
    each([&](float& value, int at) { value = value * gain * norm.scales[at] + (norm.bias ? norm.bias[at] : 0); });
  }

  DEVICE void rotate(const Turn* turns) {
    UNROLLED_FOR (round, kRounds) {
      if (2 * pair(round) >= dim_) continue;
      const auto turn = load<Turn>(turns + pair(round));
      const float x = values_[round][0], y = values_[round][1];
      values_[round][0] = x * turn.cosine - y * turn.sine;
      values_[round][1] = x * turn.sine + y * turn.cosine;
    }
  }

  DEVICE bool lane_has_octet() const { return 8 * lane_index() < dim_; }

  // Channels 8 × lane and on, or zeros.
  DEVICE Octet octet() {
    auto* channels = reinterpret_cast<float*>(shared_memory() + warp_index() * kSharedBytes);
    each([&](float value, int at) { channels[at] = value; });
    warp_barrier();
    Octet octet{};
    UNROLLED_FOR (i, 8) octet[i] = lane_has_octet() ? channels[8 * lane_index() + i] : 0;
    return octet;
  }

  // The same after the Walsh-Hadamard transform.
  DEVICE Octet mixed_octet() {
    Octet x = octet();
    UNROLLED_FOR (level, 3) {
      const Octet old = x;
      UNROLLED_FOR (i, 8) x[i] = old[i ^ 1 << level] + ((i >> level & 1) != 0 ? -old[i] : old[i]);
    }
    const int channels = cache_codec::mixed_channels(dim_);
    for (int lanes = 1; 8 * lanes < channels; lanes *= 2) {
      UNROLLED_FOR (i, 8) x[i] = shuffle_xor(x[i], lanes) + ((lane_index() & lanes) != 0 ? -x[i] : x[i]);
    }
    const float gain = 1 / sqrtf(static_cast<float>(channels));
    UNROLLED_FOR (i, 8) x[i] *= gain;
    return x;
  }

 private:
  static constexpr int kRounds = kMaxHeadDim / 2 / kWarp;

  static DEVICE int pair(int round) { return round * kWarp + lane_index(); }

  int dim_;
  bool interleaved_;
  float values_[kRounds][2] = {};
};

// A warp makes one centre of one KV head.
struct Centre {
  using Arguments = CentreArguments;
  static constexpr int kThreads = kWarp, kBlocks = 8, kSharedBytes = Head::kSharedBytes;

  static DEVICE void run(const Arguments& a) {
    const int dim = a.shape.head_dim, first_channel = block_x() * dim, span = block_y() - 1;
    Head head((span < 0 ? a.first : a.mean) + first_channel, dim, a.interleaved);
    if (span >= 0 && a.turns) head.rotate(a.turns + span * (dim / 2));
    head.each([&](float& value, int at) { value /= a.balance[first_channel + at]; });
    const Octet octet = head.mixed_octet();
    Words words;
    UNROLLED_FOR (i, 4) words[i] = f16_pair(saturated(octet[2 * i], kKeyLimit), saturated(octet[2 * i + 1], kKeyLimit));
    if (head.lane_has_octet()) store(a.out.at(block_y(), block_x(), a.shape) + 8 * lane_index(), words);
  }
};

// A warp normalises and rotates one head of one token, and writes it back or into its page.
struct Store {
  using Arguments = StoreArguments;
  static constexpr int kThreads = 128, kBlocks = 6, kSharedBytes = kThreads / kWarp * Head::kSharedBytes;

  static DEVICE void write_query(const Arguments& a, Head& head, int kv_head, float* row) {
    if (!has_codes(a.pages.types.keys)) return head.each([&](float value, int at) { row[at] = value; });
    if (a.balance) head.each([&](float& value, int at) { value *= a.balance[kv_head * a.pages.shape.head_dim + at]; });
    const Octet octet = head.mixed_octet();
    if (!head.lane_has_octet()) return;
    UNROLLED_FOR (i, 8) row[8 * lane_index() + i] = octet[i];
  }

  static DEVICE Octet without_outliers(const Arguments& a, Head& head, int kv_head, int position) {
    if (a.balance) head.each([&](float& value, int at) { value /= a.balance[kv_head * a.pages.shape.head_dim + at]; });
    Octet octet = head.mixed_octet();
    Words centre{};
    if (a.centres.values && head.lane_has_octet()) {
      centre = load<Words>(a.centres.of(position, kv_head, a.pages.shape) + 8 * lane_index());
    }
    UNROLLED_FOR (i, 8) octet[i] = saturated(octet[i] - f16_in(centre, i), kKeyLimit);
    return octet;
  }

  static DEVICE void write_to_page(const Arguments& a, Head& head, int kv_head, bool is_value) {
    const int dim = a.pages.shape.head_dim, position = a.positions[block_y()], slot = position % kPageTokens;
    const CacheType type = is_value ? a.pages.types.values : a.pages.types.keys;
    std::byte* sheet = a.pages.keys(a.token_pages[block_y()], kv_head) + (is_value ? a.pages.key_bytes : 0);
    if (!has_codes(type)) {
      uint16_t* out = reinterpret_cast<uint16_t*>(sheet) + slot * dim;
      return head.each([&](float value, int at) { out[at] = static_cast<uint16_t>(narrow_pair(value, 0, type)); });
    }
    const Octet octet = is_value ? head.octet() : without_outliers(a, head, kv_head, position);
    visit_bits(type, [&]<int kBits>() {
      Sheet<kBits>(sheet, dim).write(slot, 8 * lane_index(), octet, head.lane_has_octet());
    });
  }

  static DEVICE void run(const Arguments& a) {
    const AttentionShape& shape = a.pages.shape;
    const int token = block_y(), index = block_x() * (kThreads / kWarp) + warp_index();
    if (index >= shape.heads + 2 * shape.kv_heads) return;
    const bool is_query = index < shape.heads, is_value = index >= shape.heads + shape.kv_heads;

    float* row = a.qkv[token] + index * shape.head_dim;
    Head head(row, shape.head_dim, a.interleaved);
    const NormView& norm = is_query ? a.query_norm : a.key_norm;
    if (!is_value && norm.scales) head.normalize(norm);
    if (!is_value && a.turns) head.rotate(a.turns + token * (shape.head_dim / 2));
    if (is_query) return write_query(a, head, index / (shape.heads / shape.kv_heads), row);
    write_to_page(a, head, (index - shape.heads) % shape.kv_heads, is_value);
  }
};

// Whole pages are copied, whatever they hold. A thread has the same 16 bytes of each, so it makes the copies in order
// with no barrier.
struct CopyPages {
  using Arguments = CopyPagesArguments;
  static constexpr int kThreads = 256, kBlocks = 4, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    const size_t at = sizeof(Words) * (block_x() * kThreads + thread_index());
    if (at >= a.page_bytes) return;
    const auto own = [&](PageId page) { return a.arena + index_of(page) * a.page_bytes + at; };
    for (int i = 0; i < a.count; ++i) store(own(a.copies[i].to), load<Words>(own(a.copies[i].from)));
  }
};

}  // namespace

void add_cache_kernels(Kernels& kernels) {
  kernels.turns = kernel_of<Turns>();
  kernels.centre = kernel_of<Centre>();
  kernels.store = kernel_of<Store>();
  kernels.copy_pages = kernel_of<CopyPages>();
}

}  // namespace pagoda::cuda
