#include "server/answer.h"

#include <nlohmann/json.hpp>
#include <optional>

#include "proto/json_body.h"

namespace pagoda {
namespace {

// Under the minute after which proxies commonly drop a silent response.
constexpr auto kKeepAliveInterval = std::chrono::seconds(10);

// One open request. However it ends, it gives up its place in the queue and its work in the engine.
class OpenCall {
 public:
  // It is admitted before the body is parsed, so that a flood is refused cheaply.
  OpenCall(Exchange& exchange, const Caller& caller, const Serving& serving)
      : exchange_(exchange), caller_(caller), serving_(serving), ticket_(caller.admit(exchange.waker())) {}

  Task run(const Dialect& dialect) {
    const std::function<void()> work = [&] { prepare(dialect); };
    co_await exchange_.run_aside(work);
    ticket_->name_model(request_.model);
    ticket_->check();
    ticket_->hold(request_.choice_count());
    job_->start(exchange_.waker());
    ticket_->count(job_->usage());
    if (request_.stream) {
      co_await stream();
    } else {
      co_await reply_whole();
    }
  }

 private:
  // On a worker's thread.
  void prepare(const Dialect& dialect) {
    const Json json = parse_json_body(exchange_.request().body);
    const Field body(json);
    request_ = dialect.read(body);
    request_.model = serving_.catalogue.find(request_.model).name;
    writer_ = dialect.make_writer(request_, body);
    job_.emplace(serving_, request_, caller_, arrival_);
  }

  std::vector<Job::Update> take() {
    ticket_->check();
    std::vector<Job::Update> updates = job_->take();
    ticket_->count(job_->usage());
    return updates;
  }

  Task stream() {
    co_await exchange_.begin_events();
    std::string events;
    try {
      co_await send_until_finished(events);
      writer_->append_end(events, job_->usage());
    } catch (const ApiError& error) {
      writer_->append_error(events, error);
    }
    co_await exchange_.end_events(events);
  }

  // Tokens that come during a write go out together in the next. The last are left in `events`.
  Task send_until_finished(std::string& events) {
    for (Clock::time_point keep_alive = Clock::now() + kKeepAliveInterval;; events.clear()) {
      const std::vector<Job::Update> updates = take();
      const std::function<void()> write = [&] {
        for (const auto& [delta, usage] : updates) writer_->append_event(events, delta, usage);
      };
      if (request_.echo && !updates.empty()) {
        co_await exchange_.run_aside(write);  // a prompt's logprobs can be many megabytes
      } else {
        write();
      }
      if (job_->finished()) co_return;
      if (!events.empty() || Clock::now() >= keep_alive) {
        if (events.empty()) events = ":\n\n";
        co_await exchange_.send_events(events);
        keep_alive = Clock::now() + kKeepAliveInterval;
      } else if (updates.empty()) {
        co_await exchange_.sleep(keep_alive);
      }
    }
  }

  Task reply_whole() {
    std::vector<Delta> answers(request_.choice_count());
    while (!job_->finished()) {
      co_await exchange_.sleep(Clock::time_point::max());
      for (Job::Update& update : take()) {
        Delta& answer = answers[update.delta.choice];
        answer.extend(std::move(update.delta));
      }
    }
    HttpResponse response;
    const std::function<void()> work = [&] { response.body = writer_->whole(answers, job_->usage()); };
    co_await exchange_.run_aside(work);  // with logprobs it can be many megabytes
    co_await exchange_.respond(response);
  }

  Exchange& exchange_;
  const Caller& caller_;
  const Serving& serving_;
  Clock::time_point arrival_ = Clock::now();
  std::unique_ptr<Ticket> ticket_;
  Request request_;
  std::unique_ptr<ReplyWriter> writer_;
  std::optional<Job> job_;
};

}  // namespace

Task answer(Exchange& exchange, const Caller& caller, const Dialect& dialect, const Serving& serving) {
  OpenCall call(exchange, caller, serving);
  co_await call.run(dialect);
}

}  // namespace pagoda
