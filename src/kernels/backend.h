// The operations that a device offers to the forward pass.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "kernels/batch.h"
#include "kernels/cache.h"
#include "kernels/rows.h"
#include "kernels/settings.h"

namespace pagoda {

// Weights of outputs × inputs, in the backend's own layout.
class Matrix {
 public:
  virtual ~Matrix() = default;
};

// What one adapter adds to some outputs of a matrix: scale × up(down(x)). Its values are F32, F16 or BF16.
struct LowRank {
  int adapter = 0;
  int first_output = 0;  // a multiple of 16
  TensorView down;       // rank × inputs
  TensorView up;         // outputs × rank
  float scale = 1;
};

// What all adapters add to one matrix, in the backend's own layout.
class Updates {
 public:
  virtual ~Updates() = default;
};

struct Linear {
  std::unique_ptr<Matrix> weights;
  Buffer bias;
  std::unique_ptr<Updates> updates;
};

// A matrix of outputs × inputs, or a norm's scales. Either part is empty where the family has none.
struct Affine {
  TensorView weight;
  TensorView bias;
};

struct ExpertTensors {
  Affine gate, up, down;
};

// A feed-forward layer in which each token goes through the `active` experts that the router scores highest. Their
// weights are a softmax over those alone if `renormalised`, and otherwise over all.
struct MixtureTensors {
  Affine router;
  std::vector<ExpertTensors> experts;  // all of one shape, and of the same types
  int active = 0;
  bool renormalised = true;
  Activation activation = Activation::kSilu;
};

class Mixture {
 public:
  virtual ~Mixture() = default;
};

enum class Write { kReplace, kAdd };

// What a GPU's own memory can hold.
class Vram {
 public:
  virtual ~Vram() = default;

  virtual uint64_t free_bytes() = 0;
  virtual uint64_t matrix_bytes(const TensorView& tensor) const = 0;
  virtual uint64_t mixture_bytes(const MixtureTensors& tensors) const = 0;
  virtual uint64_t updates_bytes(std::span<const LowRank> updates) const = 0;

  // What the backend takes for itself, if no matrix has more rows or columns than these; and besides, for the largest
  // mixture.
  virtual uint64_t working_bytes(int rows, int columns) const = 0;
  virtual uint64_t mixture_working_bytes(const MixtureTensors& tensors) const = 0;
};

// Every operation computes a row from that row's inputs alone, and on the CPU in a fixed order. One thread at a time
// may call it. It must outlive all that it makes.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string description() const = 0;

  // Backends that give the same name here compute the same bytes for a page.
  virtual std::string arithmetic() const { return description(); }

  virtual int max_batch_tokens() const = 0;
  virtual Vram* vram() = 0;  // null if its memory is the host's

  virtual Buffer allocate(size_t floats) = 0;
  virtual void upload(std::span<const float> from, float* to) = 0;
  virtual void download(const float* from, std::span<float> to) = 0;

  // One matrix from the rows of all `parts`. They may differ in type; all but the last have a multiple of 16 rows.
  virtual std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> parts) = 0;
  virtual std::unique_ptr<Updates> load_updates(std::span<const LowRank> updates) = 0;
  virtual std::unique_ptr<Mixture> load_mixture(const MixtureTensors& tensors) = 0;

  // The arena must outlive the caches in it. Each group's layers must fit a page.
  virtual std::unique_ptr<PageArena> make_arena(const ArenaShape& shape) = 0;
  virtual std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, PageArena& arena) = 0;

  // out[i] = table[ids[i]]
  virtual void embed(const Matrix& table, std::span<const int32_t> ids, Rows out, Write write) = 0;

  // out[i] = in[indices[i]]
  virtual void select(Rows in, std::span<const int> indices, Rows out) = 0;

  // out = scale × norm(in). `out` may be `in`.
  virtual void normalize(Rows in, const Norm& norm, float scale, Rows out, Write write) = 0;

  // Until the next call, row i of each product also gets the updates of `adapters[i]`. With no list, none does.
  virtual void use_adapters(std::span<const int> adapters) = 0;

  // out = linear(norm(in))
  virtual void project(Rows in, const Norm& norm, const Linear& linear, Rows out, Write write) = 0;

  // out = activation(gate(x)) × up(x), where x = norm(in). Without a gate, out = activation(up(x)).
  virtual void activate(Rows in, const Norm& norm, const Linear& gate, const Linear& up, Activation activation,
                        Rows out) = 0;

  // out += mixture(norm(in)). `out` may be `in`.
  virtual void mix(Rows in, const Norm& norm, const Mixture& mixture, Rows out) = 0;

  // One sample for each row of `logits`. `out` is filled by the time that the step has been waited for.
  virtual void sample(Rows logits, std::span<const Draw> draws, std::span<Sample> out) = 0;

  // The operations since the last `submit` are a step, and `wait` waits for the oldest. A backend that runs ahead
  // works while its caller goes on, and takes a second step before the first has been waited for.
  virtual bool runs_ahead() const = 0;
  virtual void submit() = 0;
  virtual void wait() = 0;
};

}  // namespace pagoda
