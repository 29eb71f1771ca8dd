// The kernels that write pages.
#include "kernels/cuda/device/collectives.cuh"

namespace pagoda::cuda {
namespace {

// RoPE's sines and cosines, once a step for all layers and heads. A block for each token, and a thread for each pair.
struct Turns {
  using Arguments = TurnsArguments;
  static constexpr int kThreads = kMaxHeadDim / 2, kBlocks = 1, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    if (thread_index() >= a.pairs) return;
    const float angle = static_cast<float>(a.slots[block_x()].position) * a.frequencies[thread_index()];
    a.out[block_x() * a.pairs + thread_index()] = {cosf(angle) * a.magnitude, sinf(angle) * a.magnitude};
  }
};

// A warp normalises and rotates one head of one token, and writes it back or into its page.
struct Store {
  using Arguments = StoreArguments;
  static constexpr int kThreads = 128, kBlocks = 8, kSharedBytes = 0;
  static constexpr int kRounds = kMaxHeadDim / 2 / kWarp;

  // The pairs that a lane holds, and where in the head they belong.
  struct Head {
    int dim;
    bool interleaved;
    float values[kRounds][2];

    DEVICE int pair(int round) const { return round * kWarp + lane_index(); }

    template <class Visit>
    DEVICE void each(const Visit& visit) {
      UNROLLED_FOR (round, kRounds) {
        if (2 * pair(round) >= dim) continue;
        UNROLLED_FOR (i, 2) visit(values[round][i], interleaved ? 2 * pair(round) + i : pair(round) + i * dim / 2);
      }
    }
  };

  static DEVICE void normalize(Head& head, const NormView& norm) {
    if (norm.kind == NormKind::kLayer) {
      float sum = 0;
      head.each([&](float value, int) { sum += value; });
      const float mean = across_lanes<Sum>(sum) / head.dim;
      head.each([&](float& value, int) { value -= mean; });
    }
    float squares = 0;
    head.each([&](float value, int) { squares += value * value; });
    const float gain = 1 / sqrtf(across_lanes<Sum>(squares) / head.dim + norm.epsilon);
    head.each([&](float& value, int at) { value = value * gain * norm.scales[at] + (norm.bias ? norm.bias[at] : 0); });
  }

  static DEVICE void rotate(Head& head, const Turn* turns) {
    UNROLLED_FOR (round, kRounds) {
      if (2 * head.pair(round) >= head.dim) continue;
      const auto turn = load<Turn>(turns + head.pair(round));
      const float x = head.values[round][0], y = head.values[round][1];
      head.values[round][0] = x * turn.cosine - y * turn.sine;
      head.values[round][1] = x * turn.sine + y * turn.cosine;
    }
  }

  static DEVICE void run(const Arguments& a) {
    const AttentionShape& shape = a.pages.shape;
    const int token = block_y(), index = block_x() * (kThreads / kWarp) + warp_index();
    if (index >= shape.heads + 2 * shape.kv_heads) return;
    const bool is_query = index < shape.heads, is_value = index >= shape.heads + shape.kv_heads;
    const Slot slot = a.slots[token];

    float* row = a.qkv[token] + index * shape.head_dim;
    Head head{shape.head_dim, a.interleaved};
    head.each([&](float& value, int at) { value = row[at]; });
    const NormView& norm = is_query ? a.query_norm : a.key_norm;
    if (!is_value && norm.scales) normalize(head, norm);
    if (!is_value && a.turns) rotate(head, a.turns + token * (shape.head_dim / 2));
    if (is_query) return head.each([&](float value, int at) { row[at] = value; });

    uint16_t* out = a.pages.keys(slot.page, (index - shape.heads) % shape.kv_heads) +
                    (is_value ? a.pages.head_values() : 0) + slot.position % kPageTokens * shape.head_dim;
    head.each([&](float value, int at) { out[at] = static_cast<uint16_t>(saturated_f16_pair(value, 0)); });
  }
};

// A thread has the same 16 bytes of every page of a layer, so it makes the copies in order with no barrier.
struct CopyPages {
  using Arguments = CopyPagesArguments;
  static constexpr int kThreads = 256, kBlocks = 4, kSharedBytes = 0;

  static DEVICE void run(const Arguments& a) {
    const Pages& pages = a.first_layer;
    const int at = 8 * (block_x() * kThreads + thread_index());
    if (at >= pages.page_values()) return;
    const int slot = at / pages.shape.head_dim % kPageTokens;
    const size_t offset = block_y() * a.layer_values + at;
    for (int i = 0; i < a.count; ++i) {
      const PageCopy copy = a.copies[i];
      if (slot < copy.tokens) store(pages.keys(copy.to, 0) + offset, load<Words>(pages.keys(copy.from, 0) + offset));
    }
  }
};

}  // namespace

void add_cache_kernels(Kernels& kernels) {
  kernels.turns = kernel_of<Turns>();
  kernels.store = kernel_of<Store>();
  kernels.copy_pages = kernel_of<CopyPages>();
}

}  // namespace pagoda::cuda
