#include "server/old_job.h"

#include <mutex>
#include <utility>

namespace pagoda {

struct OldJob::Arrival {
  int choice;  // among all the request's choices
  TokenEvent event;
  Clock::time_point time;
};

class OldJob::Inbox {
 public:
  void set_waker(std::function<void()> wake) {
    const std::scoped_lock lock(mutex_);
    wake_ = std::move(wake);
  }

  // One wake-up serves all the tokens that come before the reader gets to them.
  void put(Arrival arrival) {
    const std::scoped_lock lock(mutex_);
    arrivals_.push_back(std::move(arrival));
    if (arrivals_.size() == 1 && wake_) wake_();
  }

  std::vector<Arrival> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(arrivals_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<Arrival> arrivals_;
  std::function<void()> wake_;
};

OldJob::OldJob(const ServedModel& model, Metrics& metrics, const Request& request, Clock::time_point arrival)
    : model_(model),
      metrics_(metrics),
      generations_(model.prepare(request)),
      inbox_(std::make_shared<Inbox>()),
      choices_per_prompt_(request.choices_per_prompt),
      wants_scores_(request.sampling.top_logprobs.has_value()),
      unfinished_(request.choice_count()) {
  const bool starts_text = std::holds_alternative<Conversation>(request.prompts.front());
  const TextStream text(model.tokenizer, request.stop_strings, starts_text);
  choices_.reserve(request.choice_count());
  for (const Generation& generation : generations_) {
    const Timeline timeline{.arrival = arrival, .prompt_tokens = std::ssize(generation.prompt)};
    usage_.prompt_tokens += timeline.prompt_tokens;
    for (int i = 0; i < choices_per_prompt_; ++i) choices_.push_back({text, timeline});
  }
}

OldJob::~OldJob() {
  inbox_->set_waker(nullptr);
  if (finished()) return;
  for (const RequestId request : requests_) model_.engine.cancel(request);
}

void OldJob::start(std::function<void()> wake) {
  inbox_->set_waker(std::move(wake));
  for (Generation& generation : generations_) {
    const int first_choice = static_cast<int>(requests_.size()) * choices_per_prompt_;
    requests_.push_back(model_.engine.submit(std::move(generation), [inbox = inbox_, first_choice](TokenEvent event) {
      const int choice = first_choice + event.choice;
      inbox->put({choice, std::move(event), Clock::now()});
    }));
  }
}

void OldJob::take(const std::function<void(Delta)>& receive) {
  for (const Arrival& arrival : inbox_->take()) {
    const Choice& choice = choices_[arrival.choice];
    if (choice.finished) continue;  // at a stop string, of which the engine had not yet heard
    Delta delta = advance(arrival);
    const bool is_first = choice.timeline.tokens == 1;
    if (is_first || !delta.pieces.empty() || wants_scores_ || delta.finish) receive(std::move(delta));
  }
}

Delta OldJob::advance(const Arrival& arrival) {
  const TokenEvent& event = arrival.event;
  Choice& choice = choices_[arrival.choice];
  if (event.choice == 0 && choice.timeline.tokens == 0) usage_.cached_tokens += event.cached_tokens;
  ++usage_.completion_tokens;
  metrics_.count_token(choice.timeline, arrival.time);

  Delta delta{.choice = arrival.choice, .finish = event.finish};
  if (wants_scores_) delta.scores.push_back(scores_of(event.sample));
  const bool is_end_token = event.finish == FinishReason::kStop;
  std::string text;
  if (!is_end_token) text = choice.text.push(event.sample.token);
  if (event.finish) text += choice.text.flush();
  if (!text.empty()) delta.pieces.push_back({.text = text});
  if (choice.text.stopped()) {
    delta.finish = FinishReason::kStop;
    model_.engine.cancel(requests_[arrival.choice / choices_per_prompt_], event.choice);
  }
  if (delta.finish) {
    choice.finished = true;
    --unfinished_;
    metrics_.count_finish(choice.timeline, *delta.finish);
  }
  return delta;
}

TokenScores OldJob::scores_of(const Sample& sample) const {
  TokenScores scores{.chosen = {model_.tokenizer.bytes(sample.token), sample.logprob}};
  scores.top.reserve(sample.top.size());
  for (const auto& [token, logprob] : sample.top) scores.top.push_back({model_.tokenizer.bytes(token), logprob});
  return scores;
}

}  // namespace pagoda
