// Counts how well the pool is used on a mixed chat load, and by windows. It runs the real scheduler and pool, but no
// model.
#include <fmt/core.h>

#include <cmath>
#include <map>
#include <random>
#include <string_view>
#include <vector>

#include "model/page_layout.h"
#include "scheduler/scheduler.h"

namespace pagoda {
namespace {

constexpr uint64_t kPoolBytes = 1 << 30;
constexpr int kContextTokens = 8192;
constexpr int kLongTokens = 32'000;
constexpr int kStepTokens = 512;
constexpr int kUsers = 8;
constexpr int kSteps = 200'000;
constexpr int kFillings = 50;

struct Turn {
  int message_tokens;
  int answer_tokens;
};

// Made-up conversations, of which no two share a token.
class Chats {
 public:
  TokenId token() { return static_cast<TokenId>(random_() % 150'000); }

  void extend(std::vector<TokenId>& tokens, int count) {
    while (count-- > 0) tokens.push_back(token());
  }

  // Four turns on average. Half open with a system prompt, and one message in ten brings a document.
  std::vector<Turn> conversation() {
    std::vector<Turn> turns;
    int length = 0;
    while (turns.empty() || random_() % 4 != 0) {
      const int system_tokens = turns.empty() && random_() % 2 == 0 ? around(200) : 0;
      const Turn turn{system_tokens + around(random_() % 10 == 0 ? 1000 : 40), around(200)};
      if (length + turn.message_tokens + turn.answer_tokens > kContextTokens) continue;
      length += turn.message_tokens + turn.answer_tokens;
      turns.push_back(turn);
      if (length > kContextTokens * 9 / 10) break;
    }
    return turns;
  }

 private:
  int around(int median) { return 1 + static_cast<int>(std::lognormal_distribution<>(std::log(median), 0.8)(random_)); }

  std::mt19937 random_;
};

struct User {
  std::vector<Turn> turns;  // those to come
  std::vector<TokenId> history;
  int tokens_left = 0;  // of the answer
};

// The share of the slots in use that hold no token, over all steps, while some users chat without a pause.
double unfilled_share(const ModelShape& model, int pages) {
  Scheduler scheduler({&model, 1}, {pages}, kStepTokens);
  Chats chats;
  std::map<RequestId, User> users;
  uint64_t requests = 0;
  const auto ask = [&](User user) {
    if (user.turns.empty()) user = {chats.conversation()};
    chats.extend(user.history, user.turns.front().message_tokens);
    user.tokens_left = user.turns.front().answer_tokens;
    user.turns.erase(user.turns.begin());
    scheduler.add(RequestId{++requests}, user.history, {.max_tokens = user.tokens_left});
    users[RequestId{requests}] = std::move(user);
  };
  for (int i = 0; i < kUsers; ++i) ask({});

  double unfilled = 0;
  double slots = 0;
  for (int step = 0; step < kSteps; ++step) {
    std::vector<Outcome> outcomes;
    std::vector<RequestId> ended;
    for (const Work& work : scheduler.plan(0).work) {
      if (!work.draws) continue;
      User& user = users.at(work.request);
      outcomes.push_back({user.history.emplace_back(chats.token()), --user.tokens_left == 0});
      if (outcomes.back().last) ended.push_back(work.request);
    }
    scheduler.commit(outcomes, 1e-3);
    unfilled += static_cast<double>(scheduler.pool().stock().unfilled_slots());
    slots += scheduler.pool().stock().pages_in_use() * kPageTokens;
    for (const RequestId id : ended) ask(std::move(users.extract(id).mapped()));
  }
  return unfilled / slots;
}

struct Fit {
  double conversations = 0;
  double mean_tokens = 0;
};

// How many conversations are admitted at once, each at its final length.
Fit conversations_that_fit(const ModelShape& model, int pages) {
  Chats chats;
  Fit fit;
  for (int filling = 0; filling < kFillings; ++filling) {
    Scheduler scheduler({&model, 1}, {pages}, kStepTokens);
    for (uint64_t request = 0; request < kMaxSequences; ++request) {
      std::vector<TokenId> tokens;
      for (const Turn& turn : chats.conversation()) chats.extend(tokens, turn.message_tokens + turn.answer_tokens);
      fit.mean_tokens += static_cast<double>(tokens.size()) / (kFillings * kMaxSequences);
      scheduler.add(RequestId{request}, std::move(tokens), {});
    }
    scheduler.plan(0);
    fit.conversations += static_cast<double>(scheduler.models()[0].tally.running) / kFillings;
  }
  return fit;
}

Architecture gemma3(int layers, int kv_heads, int head_dim, int window) {
  Architecture gemma{.layers = layers, .kv_heads = kv_heads, .head_dim = head_dim};
  gemma.pattern.insert(gemma.pattern.begin(), 5, {.window = window});
  return gemma;
}

// One long prompt in an empty pool, against what it would take if no layer had a window.
void report_long(std::string_view name, const Architecture& architecture) {
  const size_t page_bytes = choose_page_size({&architecture, 1}, {}).page_bytes;
  const ModelShape model{Footprint(lay_out_pages(architecture, {}, page_bytes).groups)};
  Scheduler scheduler({&model, 1}, {1 << 20}, kStepTokens);
  scheduler.add(RequestId{}, std::vector<TokenId>(kLongTokens), {.max_tokens = 2});
  while (scheduler.models()[0].counters.generated_tokens == 0) {
    const bool draws = scheduler.plan(0).work[0].draws;
    scheduler.commit(std::vector<Outcome>(draws ? 1 : 0), 1e-3);
  }
  const size_t layer_bytes = architecture.kv_heads * head_bytes(architecture.head_dim, {});
  const double percent_a_page = 100.0 * page_bytes * kPageTokens / (kLongTokens * architecture.layers * layer_bytes);
  const Stock& stock = scheduler.pool().stock();
  fmt::print("| {} | {} | {:.1f}% | {:.1f}% |\n", name, model.footprint.groups(), percent_a_page * stock.pages_in_use(),
             percent_a_page * stock.touched_pages());
}

void report(std::string_view name, const Architecture& architecture, CacheType type) {
  const size_t page_bytes = choose_page_size({&architecture, 1}, {type, type}).page_bytes;
  const ModelShape model{Footprint(lay_out_pages(architecture, {type, type}, page_bytes).groups)};
  const auto pages = static_cast<int>(kPoolBytes / page_bytes);
  const Fit fit = conversations_that_fit(model, pages);
  fmt::print("| {} | {} | {:.2f}% | {:.0f} | {:.0f} | {} |\n", name, info(type).name,
             100 * unfilled_share(model, pages), fit.mean_tokens, fit.conversations,
             pages / model.footprint.pages_to_run(kContextTokens));
}

}  // namespace
}  // namespace pagoda

int main() {
  using namespace pagoda;
  const Architecture qwen{.layers = 28, .kv_heads = 4, .head_dim = 128};
  const Architecture gemma = gemma3(34, 4, 256, 1024);

  fmt::print("| Shape | Cache | Unfilled | Tokens a conversation | Fit in 1 GiB | With {} tokens reserved each |\n",
             kContextTokens);
  fmt::print("|---|---|---|---|---|---|\n");
  for (const CacheType type : {CacheType::kF16, CacheType::kQ8_0, CacheType::kQ4_0}) report("Qwen2.5 7B", qwen, type);
  for (const CacheType type : {CacheType::kF16, CacheType::kQ8_0}) report("Gemma 3 4B", gemma, type);

  fmt::print("\n| {} tokens | Groups | In use | With what stays cached |\n|---|---|---|---|\n", kLongTokens);
  report_long("Gemma 3 270M", gemma3(18, 1, 256, 512));
  report_long("Gemma 3 1B", gemma3(26, 1, 256, 512));
  report_long("Gemma 3 4B", gemma);
  report_long("Gemma 3 12B", gemma3(48, 8, 256, 1024));
  report_long("Gemma 3 27B", gemma3(62, 16, 128, 1024));
}
