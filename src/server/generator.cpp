#include "server/generator.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "proto/json_body.h"

namespace pagoda {
namespace {

// Under the minute after which proxies commonly drop a silent response.
constexpr auto kKeepAliveInterval = std::chrono::seconds(10);

Fault try_later(std::string code) {
  return {.status = 503, .code = std::move(code), .headers = {{"Retry-After", "1"}}};
}

}  // namespace

// One open request. However it ends, it gives up its place in the queue and its work in the engine.
class Generator::Call {
 public:
  Call(Generator& generator, Exchange& exchange)
      : generator_(generator),
        exchange_(exchange),
        waker_(generator.wakers_.insert(generator.wakers_.end(), exchange.waker())) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  ~Call() {
    generator_.open_choices_ -= choices_;
    generator_.wakers_.erase(waker_);
    if (!job_) return;
    const Usage& usage = job_->usage();
    exchange_.note(fmt::format("{} prompt tokens ({} cached), {} generated", usage.prompt_tokens, usage.cached_tokens,
                               usage.completion_tokens));
  }

  Task run(const Dialect& dialect) {
    hold_choices(1);  // before the body is read, so that a flood is refused cheaply
    const std::function<void()> work = [&] { prepare(dialect); };
    co_await exchange_.run_aside(work);
    hold_choices(request_.choice_count());
    job_->start(*waker_);
    if (request_.stream) {
      co_await stream();
    } else {
      co_await reply_whole();
    }
  }

 private:
  void check_not_stopping() const {
    if (generator_.stopping_) throw ApiError(try_later("shutting_down"), "The server is shutting down.");
  }

  void hold_choices(size_t choices) {
    check_not_stopping();
    const size_t others = generator_.open_choices_ - choices_;
    if (others + choices > kMaxOpenChoices) {
      throw ApiError(try_later("queue_full"),
                     "The server is busy with {} answers, and takes {} at most. Try again soon.", others,
                     kMaxOpenChoices);
    }
    choices_ = choices;
    generator_.open_choices_ = others + choices;
  }

  // On a worker's thread.
  void prepare(const Dialect& dialect) {
    const ServedModel& model = generator_.model_;
    const Json json = parse_json_body(exchange_.request().body);
    request_ = dialect.read(Field(json));
    if (request_.model.empty()) request_.model = model.names.front();
    model.check_name(request_.model);
    writer_ = dialect.make_writer(request_, Field(json));
    job_.emplace(model, generator_.metrics_, request_, arrival_);
  }

  // Tokens that come during a write go out together in the next.
  Task stream() {
    co_await exchange_.begin_events();
    std::string events;
    for (Clock::time_point keep_alive = Clock::now() + kKeepAliveInterval;; events.clear()) {
      check_not_stopping();
      job_->take([&](const Delta& delta) { writer_->append_event(events, delta, job_->usage()); });
      if (job_->finished()) break;
      if (events.empty() && Clock::now() < keep_alive) {
        co_await exchange_.sleep(keep_alive);
      } else {
        if (events.empty()) events = ":\n\n";
        co_await exchange_.send_events(events);
        keep_alive = Clock::now() + kKeepAliveInterval;
      }
    }
    writer_->append_end(events, job_->usage());
    co_await exchange_.end_events(events);
  }

  Task reply_whole() {
    std::vector<Delta> answers(request_.choice_count());
    while (!job_->finished()) {
      co_await exchange_.sleep(Clock::time_point::max());
      check_not_stopping();
      job_->take([&](Delta delta) { answers[delta.choice].extend(delta); });
    }
    HttpResponse response;
    const std::function<void()> work = [&] { response.body = writer_->whole(answers, job_->usage()); };
    co_await exchange_.run_aside(work);  // with logprobs it can be many megabytes
    co_await exchange_.respond(response);
  }

  Generator& generator_;
  Exchange& exchange_;
  std::list<std::function<void()>>::iterator waker_;
  Clock::time_point arrival_ = Clock::now();
  size_t choices_ = 0;  // its share of the open ones
  Request request_;
  std::unique_ptr<ReplyWriter> writer_;
  std::optional<OldJob> job_;
};

Task Generator::answer(Exchange& exchange, const Dialect& dialect) {
  Call call(*this, exchange);
  co_await call.run(dialect);
}

void Generator::stop() {
  stopping_ = true;
  for (const auto& wake : wakers_) wake();
}

}  // namespace pagoda
