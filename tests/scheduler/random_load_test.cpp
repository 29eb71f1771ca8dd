#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "scheduler/simulator.h"

namespace pagoda::test {
namespace {

constexpr int kSeeds = 10;
constexpr int kLoadsASeed = 25;
constexpr int kStepsALoad = 4000;
constexpr int kMaxTokens = 40;

// The forks of the oldest request may stand behind a full batch of others, which at worst run one by one.
constexpr int kMaxStepsWithoutAToken = 500;

// A pool, a device and a never-ending stream of clients, all drawn from one seed.
class RandomLoad {
 public:
  explicit RandomLoad(uint64_t seed)
      : random_(seed),
        pool_pages_(between(1, one_in(2) ? 6 : 24)),
        max_open_requests_(between(1, 20)),
        simulator_{pool_pages_, between(32, 96), Device().slower_by(std::pow(10, between(-2, 2)))} {
    if (seed % 2 == 0) simulator_.run_ahead();
  }

  SchedulerCounters run() {
    for (int step = 0; step < kStepsALoad; ++step) {
      if (one_in(25) && !open_.empty()) abort_something();
      while (simulator_.scheduler().idle() || (std::ssize(open_) < max_open_requests_ && one_in(4))) arrive();
      simulator_.step(between(50, 200) / 100.0);
      if (one_in(8)) simulator_.scheduler().audit();
      if (one_in(8)) remember(simulator_.last_finished());
      watch_the_oldest();
    }
    simulator_.finish();
    return simulator_.counters();
  }

 private:
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int odds) { return between(1, odds) == 1; }
  void remember(const Tokens& tokens) { history_[random_() % history_.size()] = tokens; }

  // A prompt repeats, cuts or continues an earlier prompt or answer, and with its own answer may fill the pool.
  void arrive() {
    const int room = std::min(pool_pages_ * kPageTokens, 160);
    Tokens prompt = history_[random_() % history_.size()];
    if (one_in(2)) prompt.resize(random_() % (prompt.size() + 1));
    for (int more = one_in(4) ? 0 : between(1, 50); more > 0; --more) prompt.push_back(between(0, 2));
    const int length = std::clamp(static_cast<int>(prompt.size()), 1, room - 1);
    prompt.resize(length);
    remember(prompt);
    const int max_tokens = std::min(between(1, kMaxTokens), room - length);
    const auto group = static_cast<CacheGroup>(one_in(5) ? between(1, 2) : 0);
    open_.push_back(simulator_.add(prompt, max_tokens, one_in(4) ? between(2, 5) : 1, group));
  }

  void abort_something() {
    const RequestId id = open_[random_() % open_.size()];
    simulator_.cancel(id, one_in(2) ? std::optional(between(0, 2)) : std::nullopt);
  }

  // If the oldest request always makes headway, none starves.
  void watch_the_oldest() {
    std::erase_if(open_, [&](RequestId id) { return simulator_.client(id).open_choices.empty(); });
    if (open_.empty()) return;
    const std::pair progress(open_.front(), simulator_.client(open_.front()).generated_tokens);
    steps_without_a_token_ = progress == progress_ ? steps_without_a_token_ + 1 : 0;
    progress_ = progress;
    require(steps_without_a_token_ < kMaxStepsWithoutAToken, "the oldest request makes headway");
  }

  std::mt19937 random_;
  int pool_pages_;
  int max_open_requests_;
  Simulator simulator_;
  std::array<Tokens, 4> history_;
  std::vector<RequestId> open_;  // the oldest first
  std::pair<RequestId, int> progress_{};
  int steps_without_a_token_ = 0;
};

// Each seed is a test of its own, so that any failure, even an abort, names it and can be run again alone.
class Seed : public testing::TestWithParam<int> {};

TEST_P(Seed, LeaksNoPageReadsNoWrongSlotAndStarvesNobody) {
  std::mt19937 random(GetParam());
  uint64_t preemptions = 0;
  uint64_t cached_tokens = 0;
  for (int load = 0; load < kLoadsASeed; ++load) {
    const SchedulerCounters counters = RandomLoad(random()).run();
    preemptions += counters.preemptions;
    cached_tokens += counters.cached_prompt_tokens;
  }
  EXPECT_GT(preemptions, 100);
  EXPECT_GT(cached_tokens, 10'000);
}

static_assert(kSeeds * kLoadsASeed * kStepsALoad == 1'000'000);
INSTANTIATE_TEST_SUITE_P(AMillionRandomSteps, Seed, testing::Range(0, kSeeds));

}  // namespace
}  // namespace pagoda::test
