#include "engine/reporter.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <utility>

namespace pagoda {
namespace {

// The list of users is renewed the less often the more there are, to keep its cost to about a thousandth of the time.
constexpr double kRestSecondsAUser = 200e-6;

WorkStats& operator+=(WorkStats& sum, const WorkStats& more) {
  sum.requests_running += more.requests_running;
  sum.requests_waiting += more.requests_waiting;
  sum.prompt_tokens += more.prompt_tokens;
  sum.cached_prompt_tokens += more.cached_prompt_tokens;
  sum.computed_tokens += more.computed_tokens;
  sum.generated_tokens += more.generated_tokens;
  sum.preemptions += more.preemptions;
  sum.steps += more.steps;
  return sum;
}

}  // namespace

Reporter::Reporter(const Scheduler& scheduler, size_t page_bytes) : scheduler_(scheduler), page_bytes_(page_bytes) {
  stats_.models.resize(scheduler.models().size());
}

void Reporter::count_step(const Step& step) {
  int tokens = 0;
  for (const Work& work : step.work) tokens += work.end - work.begin;
  stats_.models[step.model].step_tokens.add(tokens);
  stats_.models[step.model].step_sequences.add(static_cast<double>(step.work.size()));
}

const EngineStats& Reporter::update(double now_seconds, uint64_t disk_bytes) {
  update_models();
  update_pages();
  stats_.disk_bytes = disk_bytes;
  if (now_seconds >= users_due_seconds_ || scheduler_.idle()) update_users(now_seconds);
  return stats_;
}

void Reporter::update_models() {
  WorkStats& sum = stats_;
  sum = {};
  for (size_t i = 0; i < stats_.models.size(); ++i) {
    const ModelBooks& books = scheduler_.models()[i];
    ModelStats& model = stats_.models[i];
    static_cast<WorkStats&>(model) = {.requests_running = books.tally.running,
                                      .requests_waiting = books.tally.waiting(),
                                      .prompt_tokens = books.counters.prompt_tokens,
                                      .cached_prompt_tokens = books.counters.cached_prompt_tokens,
                                      .computed_tokens = books.counters.computed_tokens,
                                      .generated_tokens = books.counters.generated_tokens,
                                      .preemptions = books.counters.preemptions,
                                      .steps = books.counters.steps};
    model.adapters.clear();
    for (const RequestTally& tally : books.adapters) model.adapters.push_back({tally.running, tally.waiting()});
    sum += model;
  }
}

void Reporter::update_pages() {
  const Pool& pool = scheduler_.pool();
  const Stock& stock = pool.stock();
  const PageCounters& counters = stock.counters();
  stats_.pages_free = stock.free_pages();
  stats_.pages_in_use = stock.pages_in_use();
  stats_.pages_cached = stock.cached_pages();
  stats_.pages_shared = counters.shared;
  stats_.pages_saved = counters.saved;
  stats_.unfilled_slots = stock.unfilled_slots();
  stats_.pool_bytes = (stock.pages_in_use() + stock.cached_pages()) * page_bytes_;
  stats_.host_bytes = stock.host_pages() * page_bytes_;
  stats_.copies_on_write = pool.copied_pages();
  stats_.restored_from_host = counters.restored_from_host;
  stats_.restored_from_disk = pool.disk().restored_pages();
  stats_.evictions = counters.evictions;
  stats_.eviction_age_seconds = counters.eviction_age_seconds;
}

void Reporter::update_users(double now_seconds) {
  std::map<UserId, UserStats> users;
  for (const PageAccount& account : std::views::values(scheduler_.pool().stock().ledger().accounts())) {
    UserStats& user = users[account.share.user];
    user.pages_in_use += account.pages_in_use;
    user.pages_cached += account.pages_cached;
  }
  for (const Flow& flow : scheduler_.flows().all()) {
    if (flow.tally.requests == 0) continue;
    UserStats& user = users[flow.share.user];
    user.requests_running += flow.tally.running;
    user.requests_waiting += flow.tally.waiting();
    if (flow.tally.waiting() == 0) continue;
    const double arrival_seconds = flow.waiting.front().request->order.arrival_seconds;
    user.waiting_seconds = std::max(user.waiting_seconds, now_seconds - arrival_seconds);
  }
  users_due_seconds_ = now_seconds + kRestSecondsAUser * static_cast<double>(users.size());

  stats_.users.clear();
  for (const auto& [id, user] : users) stats_.users.emplace_back(user).user = id;
  std::ranges::stable_sort(stats_.users, std::greater(), [](const UserStats& user) {
    return std::pair(user.requests_running + user.requests_waiting, user.pages_in_use + user.pages_cached);
  });
  if (stats_.users.size() > kMaxUserStats) stats_.users.resize(kMaxUserStats);
}

}  // namespace pagoda
