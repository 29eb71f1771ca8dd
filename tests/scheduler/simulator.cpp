#include "scheduler/simulator.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "base/units.h"

namespace pagoda::test {
namespace {

constexpr int kEntryPages = 12;

uint64_t next_hash(uint64_t hash, int64_t value) { return ((hash ^ (hash >> 29)) + value) * 0x9e3779b97f4a7c15; }

uint64_t first_hash(const Scope& scope) {
  return next_hash(next_hash(next_hash(7, scope.model), scope.adapter), static_cast<int64_t>(scope.group));
}

std::vector<ModelShape> shapes_of(const Machine& machine) {
  std::vector<ModelShape> shapes;
  shapes.reserve(machine.models.size());
  for (const Footprint& footprint : machine.models) shapes.push_back({footprint, 2});
  return shapes;
}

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

Footprint Machine::footprint(int full_groups, int window_groups, int window) {
  std::vector<LayerGroup> groups(full_groups);
  groups.resize(full_groups + window_groups, {.window = window});
  return Footprint(groups);
}

Simulator::Simulator(const Machine& machine)
    : machine_(machine),
      scheduler_(shapes_of(machine), machine.sizes, machine.max_step_tokens),
      memory_(machine.sizes.pages),
      host_(machine.sizes.host_pages) {}

RequestId Simulator::add(const Tokens& prompt, Order order) {
  const RequestId id{clients_.size()};
  order.arrival_seconds = now_;
  clients_.push_back({order, static_cast<int>(prompt.size())});
  for (int choice = 0; choice < order.choices; ++choice) clients_.back().open_choices[choice] = prompt;
  ++open_clients_;
  scheduler_.add(id, prompt, order);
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
  const bool was_loading = scheduler_.disk().has_loadings();
  was_loading ? load() : save();
  const Step& planned = scheduler_.plan(now_);
  for (const auto& [page, host_page, to_host] : planned.moves) {
    Page& pooled = memory_.at(index_of(page));
    Page& hosted = host_.at(index_of(host_page));
    to_host ? hosted = pooled : pooled = hosted;
  }
  if (planned.work.empty()) {
    require(uncommitted_seconds_ || scheduler_.disk().has_loadings(), "a step has work, unless there is a wait");
    if (uncommitted_seconds_) commit();
    return 0;
  }
  const double seconds = machine_.device.seconds(planned);
  now_ += seconds;
  run(planned);
  if (uncommitted_seconds_) commit();
  scheduler_.advance();
  uncommitted_.swap(latest_);
  uncommitted_seconds_ = seconds * noise;
  if (!runs_ahead_) commit();

  int requests = 0;
  for (const ModelBooks& model : scheduler_.models()) requests += model.tally.requests;
  require(requests == open_clients_, "requests add up");
  return seconds;
}

void Simulator::finish() {
  for (int steps = 0; !scheduler_.idle(); ++steps) {
    require(steps < 100'000, "all requests finish");
    step();
  }
  scheduler_.audit();
  require(stock().pages_in_use() == 0 && requests_running() == 0, "nothing is left over");
}

int Simulator::run(const Tokens& prompt, const Order& order) {
  const RequestId id = add(prompt, order);
  finish();
  return *client(id).cached_tokens;
}

int Simulator::requests_running() const {
  int running = 0;
  for (const ModelBooks& model : scheduler_.models()) running += model.tally.running;
  return running;
}

void Simulator::run(const Step& planned) {
  for (const auto& [from, to, tokens] : planned.copies) {
    std::copy_n(memory_.at(index_of(from)).begin(), tokens, memory_.at(index_of(to)).begin());
  }
  for (const Work& work : planned.work) compute(work, /*writes=*/true);

  int tokens = 0;
  int draws = 0;
  latest_.clear();
  for (const Work& work : planned.work) {
    require(client_of(work).order.scope.model == planned.model, "a step is of one model");
    compute(work, /*writes=*/false);
    tokens += work.end - work.begin;
    draws += take_outputs(work);
  }
  require(tokens <= machine_.max_step_tokens && draws <= kMaxSequences, "a step stays within its limits");
}

// Writes the slots of the work's tokens, or else checks all that they attend to.
void Simulator::compute(const Work& work, bool writes) {
  const Client& client = client_of(work);
  require(client.open_choices.contains(work.choice), "only open choices run");
  const auto known = work.tokens.first(work.tokens.size() - (is_pending(work.tokens.back()) ? 1 : 0));
  require(std::ranges::equal(client.open_choices.at(work.choice), known), "a sequence keeps its tokens");
  hashes_.clear();
  uint64_t hash = first_hash(client.order.scope);
  for (const TokenId token : work.tokens.first(work.end)) {
    hashes_.push_back(hash = next_hash(hash, is_pending(token) ? uncommitted_.at(draw_of(token)).token : token));
  }

  const Footprint& footprint = machine_.models[client.order.scope.model];
  const size_t length = work.table.size() / footprint.groups();
  require(work.begin < work.end && ceil_div<size_t>(work.end, kPageTokens) <= length, "work has its pages");
  for (int group = 0; group < footprint.groups(); ++group) {
    const int first_seen = group < footprint.full_groups ? 0 : std::max(0, work.begin - footprint.window + 1);
    for (int position = writes ? work.begin : first_seen; position < work.end; ++position) {
      uint64_t& slot =
          memory_.at(index_of(work.table[group * length + position / kPageTokens]))[position % kPageTokens];
      if (writes) slot = hashes_[position] + group;
      require(slot == hashes_[position] + group, "a slot holds its own prefix");
    }
  }
}

// Returns the draws that they take.
int Simulator::take_outputs(const Work& work) {
  Client& client = client_of(work);
  client.computed_tokens += work.end - work.begin;
  service_[client.order.share.user] += work.end - work.begin;
  require(work.catches_up() || client.order.reads_prompt || work.end % kPageTokens == 0, "prompts are cut at pages");
  require(work.unread == work.end || (work.unread >= work.begin && work.unread == client.read_tokens),
          "outputs come once, in order");
  client.read_tokens += work.end - work.unread;
  const int scores = client.order.max_tokens > 0 ? work.end - work.unread : 0;
  if (!work.catches_up()) return scores;

  require(client.read_tokens == (client.order.reads_prompt ? client.prompt_tokens : 0), "a reader gets every output");
  if (!client.cached_tokens) {
    client.cached_tokens = std::max(0, client.prompt_tokens - client.computed_tokens);
    client.seconds_to_first_token = now_ - client.order.arrival_seconds;
  }
  require(work.cached_tokens == client.cached_tokens, "cached tokens are those not computed for the first token");
  require(work.draws == (client.order.max_tokens > 0), "only an answer draws");
  if (!work.draws) {
    close(client, work.choice);
    return 0;
  }
  // Choices 0 and 2 agree, so that they compute duplicates side by side.
  latest_.push_back(
      {work.request, work.choice, static_cast<TokenId>((next_hash(hashes_.back(), work.choice % 2) >> 40) % 3)});
  return std::max(scores, 1);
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

Outcome Simulator::tell_client(const Drawn& drawn) {
  Client& client = clients_.at(static_cast<size_t>(drawn.request));
  ++client.generated_tokens;
  Tokens& tokens = client.open_choices.at(drawn.choice);
  tokens.push_back(drawn.token);
  const bool last = std::ssize(tokens) == client.prompt_tokens + client.order.max_tokens;
  if (last) close(client, drawn.choice);
  return {drawn.token, last};
}

void Simulator::close(Client& client, int choice) {
  last_finished_ = std::move(client.open_choices.extract(choice).mapped());
  if (client.open_choices.empty()) --open_clients_;
}

void Simulator::save() {
  if (!scheduler_.disk().has_savings()) return;
  const EntryId id{++entries_};
  const auto [entry, pages, renewed] = scheduler_.disk().take_saving(id, kEntryPages);
  auto page = pages.begin();
  for (const DiskEntry::Piece& piece : entry.pieces) {
    for (Page& saved : disk_[id].emplace_back(pages_of(machine_.models[entry.scope.model], piece.kind))) {
      saved = memory_.at(index_of(*page++));
    }
  }
}

void Simulator::save_all() {
  while (scheduler_.disk().has_savings()) save();
}

void Simulator::load() {
  const auto [entry, pieces] = scheduler_.disk().take_loading();
  for (const int piece : pieces) {
    const std::span<const PageId> pages = scheduler_.disk().arrive({entry, piece});
    for (size_t i = 0; i < pages.size(); ++i) memory_.at(index_of(pages[i])) = disk_.at(entry).at(piece).at(i);
  }
}

void Simulator::lose_an_entry(uint64_t random) {
  if (disk_.empty()) return;
  const auto entry = std::prev(disk_.end(), 1 + static_cast<ptrdiff_t>(random % std::min<size_t>(disk_.size(), 20)));
  scheduler_.disk().remove(entry->first);
  disk_.erase(entry);
}

}  // namespace pagoda::test
