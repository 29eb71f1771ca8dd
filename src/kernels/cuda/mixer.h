// Mixtures of experts. Tokens are sorted by expert on the device, so each expert is read once for all of its tokens,
// and the launches depend only on how many tokens there are.
#pragma once

#include "kernels/cuda/multiplier.h"

namespace pagoda::cuda {

struct DeviceMixture final : Mixture {
  DeviceMixture(const MixtureTensors& tensors, Queue& queue, int threads);

  static uint64_t resident_bytes(const MixtureTensors& tensors);

  struct Shape {
    explicit Shape(const MixtureTensors& tensors);
    int experts, active, hidden, ffn;
  };

  Shape shape;
  bool renormalised;
  Activation activation;
  Linear router;
  Linear gate, up, down;  // stacks
};

class Mixer {
 public:
  Mixer(Queue& queue, Multiplier& multiplier) : queue_(queue), multiplier_(multiplier) {}

  // Takes now the working memory that the largest batch will need, and says how much that is.
  void make_room(const DeviceMixture& mixture);
  static uint64_t working_bytes(const DeviceMixture::Shape& shape, int batch_tokens);

  void mix(Rows in, const Norm& norm, const DeviceMixture& mixture, Rows out);

 private:
  // The working memory for some tokens.
  struct Room {
    float* floats;  // the router's logits, then the activations, then the experts' results
    Choice* choices;
    int* tokens;
    Team* teams;
  };

  Room reserve(const DeviceMixture::Shape& shape, int tokens);
  void route(Source& source, const DeviceMixture& mixture, const Room& room);

  Queue& queue_;
  Multiplier& multiplier_;
  Scratch<float> floats_;
  Scratch<Choice> choices_;
  Scratch<int> tokens_;
  Scratch<Team> teams_;
};

}  // namespace pagoda::cuda
