// SCAFFOLD
// A request while the engine works on it: its tokens cross to the I/O thread here, and become text.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "proto/reply.h"
#include "server/metrics.h"
#include "server/served_model.h"
#include "text/text_stream.h"

namespace pagoda {

// Made on any thread, then used and destroyed on the I/O thread. Destroying it cancels what has not finished.
class OldJob {
 public:
  // Slow, and throws, as ServedModel::prepare does.
  OldJob(const ServedModel& model, Metrics& metrics, const Request& request, Clock::time_point arrival);
  OldJob(const OldJob&) = delete;
  OldJob& operator=(const OldJob&) = delete;
  ~OldJob();

  // The engine's thread calls `wake` when there is something to take.
  void start(std::function<void()> wake);

  // Hands over what has come since the last call: a delta for each token that a client would notice. Meanwhile
  // `usage` counts up to that token.
  void take(const std::function<void(Delta)>& receive);

  bool finished() const { return unfinished_ == 0; }
  const Usage& usage() const { return usage_; }

 private:
  class Inbox;
  struct Arrival;

  struct Choice {
    TextStream text;
    Timeline timeline;
    bool finished = false;
  };

  Delta advance(const Arrival& arrival);
  TokenScores scores_of(const Sample& sample) const;

  const ServedModel& model_;
  Metrics& metrics_;
  std::vector<Generation> generations_;  // until the start
  std::vector<RequestId> requests_;      // from then on; one a prompt
  std::vector<Choice> choices_;
  std::shared_ptr<Inbox> inbox_;  // shared with the engine, which may outlast the job by a step
  int choices_per_prompt_;
  bool wants_scores_;
  size_t unfinished_;
  Usage usage_;
};

}  // namespace pagoda
