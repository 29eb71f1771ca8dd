// The step loop and its thread: requests in, token streams out.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/constraint.h"
#include "base/ids.h"
#include "base/sampling.h"
#include "base/share.h"

namespace pagoda {

class Model;

// What every API dialect becomes.
struct Generation {
  std::vector<TokenId> prompt;  // not empty
  int choices = 1;
  int max_tokens = 1;  // at least 1; with the prompt, no more than the pool holds
  int min_tokens = 0;  // until then, no end token is drawn
  std::vector<TokenId> end_tokens;
  Sampling sampling;
  uint64_t seed = 0;
  CacheGroup cache_group{};
  Share share;
  int model = 0;  // an index into the engine's
  int adapter = kNoAdapter;
  std::shared_ptr<const Constraint> constraint;  // each choice follows a clone of it

  // Also reports the logprob of each prompt token after the first. It needs `sampling.top_logprobs`.
  bool scores_prompt = false;

  // Asks for the prompt's embedding instead of an answer. It comes in one event, with `finish` set and no token.
  std::optional<Pooling> pooling;
};

// One token of one choice. An end token is reported too, with `finish` set.
struct TokenEvent {
  int choice = 0;
  Sample sample;
  std::optional<FinishReason> finish;
  int cached_tokens = 0;              // of the prompt, that the request did not compute; the same in all its events
  double queue_seconds = 0;           // from `submit` until its first step; likewise
  std::vector<Sample> prompt_scores;  // in the request's first event
  std::vector<float> embedding;       // not scaled to unit length
};

// Called on the engine's thread, so it must be quick and must not throw. It may still be called for a step that was
// running when its request was cancelled.
using TokenSink = std::function<void(TokenEvent)>;

struct EngineStats {
  int requests_running = 0;
  int requests_waiting = 0;
  int pages_free = 0;
  int pages_in_use = 0;
  int pages_cached = 0;
  uint64_t prompt_tokens = 0;         // counted with a request's first token; resuming after preemption adds nothing
  uint64_t cached_prompt_tokens = 0;  // those of them that needed no computing
  uint64_t computed_tokens = 0;       // all that went through the model
  uint64_t generated_tokens = 0;
  uint64_t preemptions = 0;
  uint64_t steps = 0;
};

// Any thread may call it, a sink included, and no call waits for a step.
class Engine {
 public:
  Engine(Model& model, int pool_pages);
  ~Engine();  // waits for the running step, and drops unfinished requests without a word to their sinks

  // Throws an Error if the generation breaks the limits above.
  RequestId submit(Generation generation, TokenSink sink);

  // Frees the work of a request, or of one choice, before the next step. Harmless once it has finished.
  void cancel(RequestId request, std::optional<int> choice = std::nullopt);

  EngineStats stats() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace pagoda
