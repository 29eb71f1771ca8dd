// The operations that a device offers to the forward pass.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "base/tensor.h"
#include "kernels/batch.h"
#include "kernels/settings.h"

namespace pagoda {

// Floats in the device's memory. Only the backend may look inside.
using Buffer = std::shared_ptr<float[]>;

// Activations in a buffer, a row for each token. There is room for `width` rounded up to a multiple of 16.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;
  size_t stride = 0;

  constexpr float* operator[](int row) const { return data + row * stride; }
  Rows first(int rows) const { return {data, rows, width, stride}; }
  bool operator==(const Rows&) const = default;
};

// Without scales, it leaves its input as it is.
struct Norm {
  NormKind kind = NormKind::kRms;
  float epsilon = 0;
  Buffer scales;
  Buffer bias;
};

// Weights of outputs × inputs, in the backend's own layout.
class Matrix {
 public:
  virtual ~Matrix() = default;
};

struct Linear {
  std::unique_ptr<Matrix> weights;
  Buffer bias;
};

enum class Write { kReplace, kAdd };

struct AttentionShape {
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;  // a multiple of 16, up to kMaxHeadDim
  bool operator==(const AttentionShape&) const = default;
};

inline constexpr int kMaxHeadDim = 256;

// Whose attention is wanted: every token's, or only that of the tokens before the batch's draws.
enum class Queries { kAll, kDrawn };

// The pool's pages, in the backend's own layout, and attention through the block tables.
class KvCache {
 public:
  virtual ~KvCache() = default;

  // Makes the batch's page copies and plans its attention. The batch must last until the step is submitted.
  virtual void begin_step(const Batch& batch) = 0;

  // A row of `qkv` holds a token's query heads, then its key heads, then its value heads. Normalises and rotates
  // each query in place, and each key, and writes keys and values to their pages. It may overwrite the keys.
  virtual void store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) = 0;

  // Causal attention. `out` gets a row for each of `queries`.
  virtual void attend(int layer, Rows qkv, Queries queries, Rows out) = 0;
};

// What a GPU's own memory can hold.
class Vram {
 public:
  virtual ~Vram() = default;

  virtual uint64_t free_bytes() = 0;
  virtual uint64_t matrix_bytes(const TensorView& tensor) const = 0;

  // What the backend takes for itself, if no matrix has more rows or columns than these.
  virtual uint64_t working_bytes(int rows, int columns) const = 0;
};

// Every operation computes a row from that row's inputs alone, and on the CPU in a fixed order. One thread at a time
// may call it. It must outlive all that it makes.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string description() const = 0;
  virtual int max_batch_tokens() const = 0;
  virtual Vram* vram() = 0;  // null if its memory is the host's

  virtual Buffer allocate(size_t floats) = 0;
  virtual void upload(std::span<const float> from, float* to) = 0;
  virtual void download(const float* from, std::span<float> to) = 0;

  // One matrix from the rows of all `parts`. They may differ in type; all but the last have a multiple of 16 rows.
  virtual std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> parts) = 0;
  virtual std::unique_ptr<KvCache> make_cache(const AttentionShape& shape, const Rope& rope, int pages) = 0;

  // out[i] = table[ids[i]]
  virtual void embed(const Matrix& table, std::span<const int32_t> ids, Rows out, Write write) = 0;

  // out[i] = in[indices[i]]
  virtual void select(Rows in, std::span<const int> indices, Rows out) = 0;

  // out = linear(norm(in))
  virtual void project(Rows in, const Norm& norm, const Linear& linear, Rows out, Write write) = 0;

  // out = activation(gate(x)) × up(x), where x = norm(in). Without a gate, out = activation(up(x)).
  virtual void activate(Rows in, const Norm& norm, const Linear& gate, const Linear& up, Activation activation,
                        Rows out) = 0;

  // One sample for each row of `logits`. `out` is filled by the time that the step has been waited for.
  virtual void sample(Rows logits, std::span<const Draw> draws, std::span<Sample> out) = 0;

  // The operations since the last `submit` are a step, and `wait` waits for the oldest. A backend that runs ahead
  // works while its caller goes on, and takes a second step before the first has been waited for.
  virtual bool runs_ahead() const = 0;
  virtual void submit() = 0;
  virtual void wait() = 0;
};

}  // namespace pagoda
