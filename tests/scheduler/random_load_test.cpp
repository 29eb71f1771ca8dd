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

// Models, tiers, a device and a never-ending stream of clients, all drawn from one seed.
class RandomLoad {
 public:
  explicit RandomLoad(uint64_t seed)
      : random_(seed),
        machine_(random_machine()),
        max_open_requests_(between(1, 20)),
        users_(one_in(2) ? 1 : 3),
        simulator_(machine_) {
    if (seed % 2 == 0) simulator_.run_ahead();
  }

  const Simulator& run() {
    for (int step = 0; step < kStepsALoad; ++step) {
      if (one_in(25) && !open_.empty()) abort_something();
      if (one_in(10)) simulator_.lose_an_entry(random_());
      while (simulator_.scheduler().idle() || (std::ssize(open_) < max_open_requests_ && one_in(4))) arrive();
      simulator_.step(between(50, 200) / 100.0);
      if (one_in(machine_.sizes.has_disk ? 100 : 8)) simulator_.scheduler().audit();
      if (one_in(8)) remember(simulator_.last_finished());
      watch_the_oldest();
    }
    simulator_.finish();
    return simulator_;
  }

 private:
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int odds) { return between(1, odds) == 1; }
  void remember(const Tokens& tokens) { history_[random_() % history_.size()] = tokens; }

  Machine random_machine() {
    Machine machine{.max_step_tokens = between(32, 96), .device = Device().slower_by(std::pow(10, between(-2, 2)))};
    machine.models.clear();
    int most_groups = 0;
    for (int models = one_in(3) ? between(2, 3) : 1; models > 0; --models) {
      machine.models.push_back(one_in(2) ? Machine::footprint(between(1, 2))
                                         : Machine::footprint(between(0, 2), between(1, 3), between(1, 50)));
      most_groups = std::max(most_groups, machine.models.back().groups());
    }
    const int pages = between(most_groups, most_groups * (one_in(2) ? 6 : 24));
    machine.sizes = {pages, one_in(2) ? between(1, 3 * pages) : 0, one_in(3)};
    return machine;
  }

  Order random_order() {
    Order order{.scope = {.model = between(0, static_cast<int>(machine_.models.size()) - 1),
                          .adapter = one_in(8) ? between(0, 1) : kNoAdapter,
                          .group = static_cast<CacheGroup>(one_in(8) ? 1 : 0)},
                .choices = one_in(4) ? between(2, 5) : 1,
                .max_tokens = between(1, kMaxTokens),
                .reads_prompt = one_in(10)};
    const int user = between(1, users_);
    order.share = {static_cast<UserId>(user), static_cast<double>(user), users_ > 1 && one_in(8)};
    return one_in(10) ? Order{order.scope, order.share, 1, 0, order.reads_prompt} : order;
  }

  // A prompt repeats, cuts or continues an earlier prompt or answer, and with its own answer may fill the pool.
  void arrive() {
    Order order = random_order();
    int room = 160;
    while (machine_.models[order.scope.model].pages_to_run(room) > machine_.sizes.pages) room -= kPageTokens;
    Tokens prompt = history_[random_() % history_.size()];
    if (one_in(2)) prompt.resize(random_() % (prompt.size() + 1));
    for (int more = one_in(4) ? 0 : between(1, 50); more > 0; --more) prompt.push_back(between(0, 2));
    const int length = std::clamp(static_cast<int>(prompt.size()), 1, room);
    prompt.resize(length);
    remember(prompt);
    order.max_tokens = std::min(order.max_tokens, room - length + 1);
    open_.push_back(simulator_.add(prompt, order));
  }

  void abort_something() {
    const RequestId id = open_[random_() % open_.size()];
    simulator_.cancel(id, one_in(2) ? std::optional(between(0, 2)) : std::nullopt);
  }

  // If the oldest request always makes headway, none starves.
  void watch_the_oldest() {
    std::erase_if(open_, [&](RequestId id) { return simulator_.client(id).open_choices.empty(); });
    if (open_.empty() || users_ > 1) return;  // among users, the oldest may have to wait for its turn
    const std::pair progress(open_.front(), simulator_.client(open_.front()).generated_tokens);
    steps_without_a_token_ = progress == progress_ ? steps_without_a_token_ + 1 : 0;
    progress_ = progress;
    require(steps_without_a_token_ < kMaxStepsWithoutAToken, "the oldest request makes headway");
  }

  std::mt19937 random_;
  Machine machine_;
  int max_open_requests_;
  int users_;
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
  uint64_t from_host = 0;
  uint64_t from_disk = 0;
  for (int load = 0; load < kLoadsASeed; ++load) {
    RandomLoad random_load(random());
    const Simulator& simulator = random_load.run();
    preemptions += simulator.counters().preemptions;
    cached_tokens += simulator.counters().cached_prompt_tokens;
    from_host += simulator.stock().counters().restored_from_host;
    from_disk += simulator.scheduler().pool().disk().restored_pages();
  }
  EXPECT_GT(preemptions, 100);
  EXPECT_GT(cached_tokens, 10'000);
  EXPECT_GT(from_host, 100);
  EXPECT_GT(from_disk, 100);
}

static_assert(kSeeds * kLoadsASeed * kStepsALoad == 1'000'000);
INSTANTIATE_TEST_SUITE_P(AMillionRandomSteps, Seed, testing::Range(0, kSeeds));

}  // namespace
}  // namespace pagoda::test
