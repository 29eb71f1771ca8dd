#include "scheduler/simulator.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace pagoda::test {
namespace {

uint64_t first_hash(CacheGroup group) { return (static_cast<uint64_t>(group) + 1) << 32; }

uint64_t next_hash(uint64_t hash, TokenId token) { return ((hash ^ (hash >> 29)) + token) * 0x9e3779b97f4a7c15; }

}  // namespace

void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(rule);
}

Device Device::slower_by(double factor) const {
  return {step * factor, token * factor, prompt_attention * factor, decode_attention * factor};
}

double Device::seconds(const Step& planned) const {
  double total = step;
  for (const Work& work : planned.work) {
    const int tokens = work.end - work.begin;
    total += tokens * (token + (tokens == 1 ? decode_attention : prompt_attention) * (work.begin + work.end) / 2);
  }
  return total;
}

Simulator::Simulator(int pool_pages, int max_step_tokens, Device device)
    : max_step_tokens_(max_step_tokens),
      device_(device),
      scheduler_(pool_pages, max_step_tokens),
      memory_(pool_pages * kPageTokens) {}

RequestId Simulator::add(const Tokens& prompt, int max_tokens, int choices, CacheGroup group) {
  const RequestId id{clients_.size()};
  clients_.push_back({group, static_cast<int>(prompt.size()), max_tokens});
  for (int choice = 0; choice < choices; ++choice) clients_.back().open_choices[choice] = prompt;
  ++open_clients_;
  scheduler_.add(id, prompt, choices, group);
  return id;
}

void Simulator::cancel(RequestId id, std::optional<int> choice) {
  auto& open = clients_.at(static_cast<size_t>(id)).open_choices;
  const auto erased = std::erase_if(open, [&](const auto& entry) { return !choice || entry.first == *choice; });
  if (erased > 0 && open.empty()) --open_clients_;
  scheduler_.cancel(id, choice);
  require(scheduler_.contains(id) != open.empty(), "a request lasts as long as its last choice");
}

double Simulator::step(double noise) {
  const Step& planned = scheduler_.plan();
  const double seconds = device_.seconds(planned);
  run(planned);
  if (uncommitted_seconds_) commit();
  scheduler_.advance();
  uncommitted_.swap(latest_);
  uncommitted_seconds_ = seconds * noise;
  if (!runs_ahead_) commit();
  require(scheduler_.requests_running() + scheduler_.requests_waiting() == open_clients_, "requests add up");
  return seconds;
}

void Simulator::run(const Step& planned) {
  require(!planned.work.empty(), "a step has work");
  for (const PageCopy& copy : planned.copies) std::copy_n(&slot(copy.from, 0), copy.tokens, &slot(copy.to, 0));
  for (const Work& work : planned.work) write(work);

  int tokens = 0;
  latest_.clear();
  for (const Work& work : planned.work) {
    const uint64_t hash = read(work);
    tokens += work.end - work.begin;
    client_of(work).computed_tokens += work.end - work.begin;
    if (work.draws()) latest_.push_back(draw(work, hash));
  }
  require(tokens <= max_step_tokens_, "a step stays within its limit");
}

void Simulator::commit() {
  outcomes_.clear();
  for (const Drawn& drawn : uncommitted_) {
    const bool is_open = client(drawn.request).open_choices.contains(drawn.choice);
    require(scheduler_.awaits(static_cast<int>(outcomes_.size())) == is_open, "only open choices hear of their draws");
    outcomes_.push_back(is_open ? tell_client(drawn) : Outcome{});
  }
  scheduler_.commit(outcomes_, *std::exchange(uncommitted_seconds_, std::nullopt));
}

TokenId Simulator::token_at(const Work& work, int position) const {
  const TokenId token = work.tokens[position];
  return is_pending(token) ? uncommitted_.at(draw_of(token)).token : token;
}

void Simulator::finish() {
  for (int steps = 0; !scheduler_.idle(); ++steps) {
    require(steps < 100'000, "all requests finish");
    step();
  }
  scheduler_.audit();
  require(scheduler_.pool().pages_in_use() == 0 && scheduler_.requests_running() == 0, "nothing is left over");
}

// Like a model's, what it writes depends on what it finds in the cache.
void Simulator::write(const Work& work) {
  require(work.begin < work.end && work.end <= std::ssize(work.table) * kPageTokens, "work has its pages");
  require(work.draws() || work.end % kPageTokens == 0, "a prompt is cut at page boundaries");
  const int before = work.begin - 1;
  uint64_t hash = before < 0 ? first_hash(client_of(work).group) : slot(work.table[before / kPageTokens], before);
  for (int position = work.begin; position < work.end; ++position) {
    slot(work.table[position / kPageTokens], position) = hash = next_hash(hash, token_at(work, position));
  }
}

uint64_t Simulator::read(const Work& work) {
  const auto& open = client_of(work).open_choices;
  require(open.contains(work.choice), "only open choices run");
  const auto known = work.tokens.first(work.tokens.size() - (is_pending(work.tokens.back()) ? 1 : 0));
  require(std::ranges::equal(open.at(work.choice), known), "a sequence keeps its tokens");
  uint64_t hash = first_hash(client_of(work).group);
  for (int position = 0; position < work.end; ++position) {
    hash = next_hash(hash, token_at(work, position));
    require(slot(work.table[position / kPageTokens], position) == hash, "a slot holds its own prefix");
  }
  return hash;
}

Simulator::Drawn Simulator::draw(const Work& work, uint64_t prefix_hash) {
  Client& client = client_of(work);
  if (!client.cached_tokens) client.cached_tokens = std::max(0, client.prompt_tokens - client.computed_tokens);
  require(work.cached_tokens == client.cached_tokens, "cached tokens are those not computed for the first token");

  // Choices 0 and 2 agree, so that they compute duplicates side by side.
  return {work.request, work.choice, static_cast<TokenId>((next_hash(prefix_hash, work.choice % 2) >> 40) % 3)};
}

Outcome Simulator::tell_client(const Drawn& drawn) {
  Client& client = clients_.at(static_cast<size_t>(drawn.request));
  ++client.generated_tokens;
  Tokens& tokens = client.open_choices.at(drawn.choice);
  tokens.push_back(drawn.token);
  const bool last = std::ssize(tokens) == client.prompt_tokens + client.max_tokens;
  if (last) {
    last_finished_ = std::move(tokens);
    client.open_choices.erase(drawn.choice);
    if (client.open_choices.empty()) --open_clients_;
  }
  return {drawn.token, last};
}

}  // namespace pagoda::test
