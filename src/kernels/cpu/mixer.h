// Runs a mixture of experts grouped: each expert is read once, for all the tokens that chose it.
#pragma once

#include <vector>

#include "kernels/cpu/multiplier.h"

namespace pagoda::cpu {

struct PackedMixture final : Mixture {
  struct Expert {
    Linear gate, up, down;
  };

  PackedMixture(const MixtureTensors& tensors, Arena& arena, ThreadPool& pool);

  Factors first_half(int expert) const { return {experts[expert].gate, experts[expert].up, activation}; }
  Factors second_half(int expert) const { return {experts[expert].down, Write::kAdd}; }

  Linear router;
  std::vector<Expert> experts;
  int active;
  bool renormalised;
  Activation activation;
};

class Mixer {
 public:
  Mixer(const VectorKernels& kernels, Multiplier& multiplier, ThreadPool& pool)
      : multiplier_(multiplier), pool_(pool), operand_(kernels.products) {}

  // out += mixture(in). A row adds its experts in the order of their numbers.
  void mix(Rows in, const PackedMixture& mixture, Rows out);

 private:
  // One of a token's experts.
  struct Choice {
    int expert;
    float weight;
    int route;  // its place among all choices, by expert
    int slot;   // the same, with each expert's starting a tile
  };

  // An expert that has been chosen, and its tokens.
  struct Team {
    int expert;
    int tokens;
    int first_route;
    int first_slot;
  };

  std::span<Choice> choices_of(int token, int active) { return std::span(choices_).subspan(token * active, active); }

  void choose(Rows in, const PackedMixture& mixture);
  int form_teams(const PackedMixture& mixture);
  void activate(const PackedMixture& mixture, Rows inner);
  void add_outputs(const PackedMixture& mixture, Rows out);

  Multiplier& multiplier_;
  ThreadPool& pool_;
  Operand operand_;
  Scratch scores_, inner_;
  std::vector<Choice> choices_;  // by token
  std::vector<Team> teams_;
  std::vector<Team> tallies_;  // by expert
  std::vector<Route> routes_;
};

}  // namespace pagoda::cpu
