// Times the scheduler's and the pool's bookkeeping for a step with 256 sequences.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

#include "scheduler/scheduler.h"

namespace pagoda {
namespace {

constexpr int kSequences = 256;
constexpr int kStepTokens = 512;
constexpr int kSteps = 5000;

struct Scenario {
  std::string_view name;
  int pool_pages;
  int shared_tokens;
  int own_tokens;
  int answer_tokens;  // on average
  int users = 1;
  std::vector<LayerGroup> groups{1};
};

// Every request that finishes is replaced, so there are always as many.
class Crowd {
 public:
  explicit Crowd(const Scenario& scenario)
      : scenario_(scenario),
        scheduler_(std::array{ModelShape{Footprint(scenario.groups)}}, {scenario.pool_pages}, kStepTokens) {}

  // Returns the microseconds spent in `plan` and `commit`.
  double step() {
    while (scheduler_.models()[0].tally.requests < kSequences) arrive();
    const auto start = Clock::now();
    const Step& planned = scheduler_.plan(0);
    const auto pause = Clock::now();
    outcomes_.clear();
    for (const Work& work : planned.work) {
      if (work.draws) outcomes_.push_back({token(), random_() % scenario_.answer_tokens == 0});
    }
    const auto resume = Clock::now();
    scheduler_.commit(outcomes_, 1e-3);
    return std::chrono::duration<double, std::micro>(pause - start + (Clock::now() - resume)).count();
  }

  bool warm() const { return scheduler_.models()[0].counters.prompt_tokens >= uint64_t{kSequences} * prompt_tokens(); }

 private:
  using Clock = std::chrono::steady_clock;

  int prompt_tokens() const { return scenario_.shared_tokens + scenario_.own_tokens; }
  TokenId token() { return static_cast<TokenId>(random_() % 150'000); }

  void arrive() {
    std::vector<TokenId> prompt(prompt_tokens());
    std::generate(prompt.begin() + scenario_.shared_tokens, prompt.end(), [&] { return token(); });
    const Share share{static_cast<UserId>(requests_ % scenario_.users)};
    scheduler_.add(RequestId{requests_++}, std::move(prompt), {.share = share, .max_tokens = 1'000'000});
  }

  Scenario scenario_;
  Scheduler scheduler_;
  std::mt19937 random_;
  uint64_t requests_ = 0;
  std::vector<Outcome> outcomes_;
};

void report(const Scenario& scenario) {
  Crowd crowd(scenario);
  while (!crowd.warm()) crowd.step();
  std::vector<double> times(kSteps);
  std::ranges::generate(times, [&] { return crowd.step(); });
  std::ranges::sort(times);
  fmt::print("{:<44}{:>8.1f}{:>8.1f}{:>8.1f}\n", scenario.name, std::reduce(times.begin(), times.end()) / kSteps,
             times[kSteps / 2], times[kSteps * 99 / 100]);
}

}  // namespace
}  // namespace pagoda

int main() {
  fmt::print("{:<44}{:>8}{:>8}{:>8}\n", "microseconds a step, 256 sequences", "mean", "median", "p99");
  pagoda::report({"decoding after short prompts", 1'000'000, 0, 100, 100'000});
  pagoda::report({"decoding after 32,000 shared tokens", 1'000'000, 32'000, 100, 100'000});
  pagoda::report({"chats behind one system prompt, evicting", 20'000, 1500, 50, 200});
  pagoda::report({"all reading prompts", 100'000, 0, 2000, 1});
  pagoda::report({"short requests, 100,000 cached siblings", 100'000, 0, 8, 4});
  pagoda::report({"a pool that is too small", 1000, 0, 100, 200});
  pagoda::report({"chats of 256 users, evicting", 20'000, 1500, 50, 200, 256});
  std::vector<pagoda::LayerGroup> gemma(2);
  gemma.resize(13, {.window = 512});
  pagoda::report({"chats of 16 users, 13 groups with windows", 200'000, 1500, 50, 200, 16, gemma});
}
