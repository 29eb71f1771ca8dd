#include "engine/engine.h"

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iterator>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "base/error.h"
#include "engine/stepper.h"
#include "model/model.h"

namespace pagoda {
namespace {

void validate(const Generation& generation, int64_t pool_tokens, int vocabulary) {
  if (generation.prompt.empty()) throw Error("the prompt is empty; it needs at least 1 token");
  if (generation.choices < 1) throw Error("choices is {}; it must be at least 1", generation.choices);
  if (generation.max_tokens < 1) throw Error("max_tokens is {}; it must be at least 1", generation.max_tokens);
  if (std::ssize(generation.prompt) + generation.max_tokens > pool_tokens) {
    throw Error("a prompt of {} tokens and max_tokens of {} exceed the pool's {} tokens; shorten either",
                generation.prompt.size(), generation.max_tokens, pool_tokens);
  }
  for (const TokenId token : generation.prompt) {
    if (token < 0 || token >= vocabulary) {
      throw Error("the prompt holds token {}; ids run from 0 to {}", token, vocabulary - 1);
    }
  }
}

}  // namespace

class Engine::Loop {
 public:
  Loop(Model& model, int pool_pages)
      : pool_tokens_(int64_t{pool_pages} * kPageTokens),
        vocabulary_(model.architecture().vocabulary),
        stepper_(model, pool_pages),
        stats_(stepper_.stats()),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  RequestId submit(Generation generation, TokenSink sink) {
    validate(generation, pool_tokens_, vocabulary_);
    const std::lock_guard lock(mutex_);
    const RequestId id{++last_id_};
    inbox_.arrivals.push_back({id, std::move(generation), std::move(sink)});
    ++stats_.requests_waiting;
    wake_.notify_one();
    return id;
  }

  void cancel(RequestId request, std::optional<int> choice) {
    const std::lock_guard lock(mutex_);
    inbox_.cancellations.push_back({request, choice});
    wake_.notify_one();
  }

  EngineStats stats() const {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

 private:
  struct Arrival {
    RequestId id;
    Generation generation;
    TokenSink sink;
  };

  struct Cancellation {
    RequestId request;
    std::optional<int> choice;
  };

  struct Inbox {
    std::vector<Arrival> arrivals;
    std::vector<Cancellation> cancellations;
  };

  // After a failed step the pages cannot be trusted, and other threads are still running: hence no unwinding.
  void run(const std::stop_token& stop) try {
    while (read_inbox(stop)) {
      if (stepper_.idle()) continue;
      stepper_.step();
      publish_stats();  // first, so that whoever has seen a token also sees it counted
      stepper_.deliver();
      if (stepper_.idle()) stepper_.audit();
    }
    stepper_.stop();
  } catch (const std::exception& error) {
    fmt::print(stderr, "pagoda: stopping, because a step failed: {}\n", error.what());
    std::_Exit(EXIT_FAILURE);
  }

  // Sleeps until there is something to do. Returns false when it is time to stop.
  bool read_inbox(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, stop,
               [&] { return !stepper_.idle() || !inbox_.arrivals.empty() || !inbox_.cancellations.empty(); });
    Inbox inbox = std::exchange(inbox_, {});
    lock.unlock();

    for (auto& [id, generation, sink] : inbox.arrivals) stepper_.add(id, std::move(generation), std::move(sink));
    for (const auto& [request, choice] : inbox.cancellations) stepper_.cancel(request, choice);
    publish_stats();
    return !stop.stop_requested();
  }

  void publish_stats() {
    const std::lock_guard lock(mutex_);
    stats_ = stepper_.stats();
    stats_.requests_waiting += static_cast<int>(inbox_.arrivals.size());
  }

  const int64_t pool_tokens_;
  const int vocabulary_;
  Stepper stepper_;  // the loop's thread alone touches it

  mutable std::mutex mutex_;  // guards the next three
  uint64_t last_id_ = 0;
  Inbox inbox_;
  EngineStats stats_;

  std::condition_variable_any wake_;
  std::jthread thread_;  // last, so that it starts after the rest and ends before
};

Engine::Engine(Model& model, int pool_pages) : loop_(std::make_unique<Loop>(model, pool_pages)) {}

Engine::Engine(std::vector<EngineModel> models, const TierOptions& /*tiers*/)  // SCAFFOLD
    : Engine(*models.at(0).model, models.at(0).model->arena().shape().pages) {}

void Engine::map_pages(std::function<void(PageMap)> sink) { sink({}); }  // SCAFFOLD

Engine::~Engine() = default;

RequestId Engine::submit(Generation generation, TokenSink sink) {
  return loop_->submit(std::move(generation), std::move(sink));
}

void Engine::cancel(RequestId request, std::optional<int> choice) { loop_->cancel(request, choice); }

EngineStats Engine::stats() const { return loop_->stats(); }

}  // namespace pagoda
