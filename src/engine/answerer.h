// What one request asks of each step, and the events that it makes of the results.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "kernels/batch.h"
#include "scheduler/sequence.h"
#include "scheduler/step.h"

namespace pagoda {

// A request's results must come back in the order in which it asked for them.
class Answerer {
 public:
  Answerer(Generation generation, TokenSink sink, double submitted_seconds);

  const Generation& generation() const { return generation_; }
  const TokenSink& sink() const { return sink_; }
  Order order() const;

  // For each of its works that is about to run.
  void note(const Work& work, double now_seconds);

  // A constrained choice must have taken its last sample before it draws again.
  Draw draw(const Work& work, int chunk);
  TokenEvent take_sample(int choice, const Sample& sample);

  // Appends the draws that score the prompt, if any. Their samples go into the request's first event.
  void draw_scores(const Work& work, int chunk, std::vector<Draw>& draws) const;
  void take_scores(std::span<const Sample> samples);

  // How many of the work's last tokens count towards the embedding.
  int states_wanted(const Work& work) const;
  void take_states(std::span<const float> states, size_t width);
  TokenEvent take_embedding();

 private:
  struct Choice {
    int tokens = 0;
    std::unique_ptr<Constraint> constraint;  // from its first draw until its last
  };

  TokenEvent event(int choice) const;

  Generation generation_;
  TokenSink sink_;
  double submitted_seconds_;
  std::optional<double> queue_seconds_;
  int cached_tokens_ = 0;
  std::vector<Choice> choices_;
  std::vector<Sample> scores_;
  std::vector<double> state_sums_;
  int states_ = 0;
};

}  // namespace pagoda
