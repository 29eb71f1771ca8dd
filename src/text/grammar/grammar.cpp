#include "text/grammar/grammar.h"

#include <algorithm>

namespace pagoda::grammar {
namespace {

constexpr size_t kStepsPerState = 8;

}  // namespace

StateId Grammar::add_state() {
  if (states_.size() >= kMaxStates) throw Error("its grammar has over {} states; simplify it", kMaxStates);
  states_.emplace_back();
  is_in_text_.push_back(false);
  return size() - 1;
}

void Grammar::add_call(StateId from, StateId rule, StateId to) { states_[from].links.push_back({rule, to}); }

StateId Grammar::add_text(StateId from, std::string_view text) {
  for (const uint8_t byte : text) {
    const std::vector<State::Edge>& edges = states_[from].edges;
    const auto shared =
        std::ranges::find_if(edges, [&](const auto& e) { return e.first == byte && is_in_text_[e.to]; });
    const StateId to = shared == edges.end() ? size() : shared->to;
    if (to == size()) {
      add_edge(from, byte, add_state());
      is_in_text_[to] = true;
    }
    from = to;
  }
  return from;
}

void Grammar::roll_back(StateId first, StateId entry) {
  const size_t wasted = states_.size() - first;
  states_.resize(first);
  is_in_text_.resize(first);
  states_[entry] = {};
  budget_.waste(wasted * kStepsPerState);
}

std::vector<bool> Grammar::live_states() const {
  struct Use {
    StateId user;
    StateId partner;  // which must be live too
  };
  std::vector<std::vector<Use>> uses(states_.size());
  std::vector<bool> is_live(states_.size());
  std::vector<StateId> found;
  for (StateId id = 0; id < size(); ++id) {
    for (const State::Edge& edge : states_[id].edges) uses[edge.to].push_back({id, edge.to});
    for (const auto& [rule, to] : states_[id].links) {
      uses[to].push_back({id, rule == State::kNoRule ? to : rule});
      if (rule != State::kNoRule) uses[rule].push_back({id, to});
    }
    is_live[id] = states_[id].returns;
    if (is_live[id]) found.push_back(id);
  }
  for (size_t i = 0; i < found.size(); ++i) {
    for (const auto& [user, partner] : uses[found[i]]) {
      if (is_live[user] || !is_live[partner]) continue;
      is_live[user] = true;
      found.push_back(user);
    }
  }
  return is_live;
}

void Grammar::prune() {
  const std::vector<bool> is_live = live_states();
  for (State& state : states_) {
    std::erase_if(state.edges, [&](const State::Edge& edge) { return !is_live[edge.to]; });
    std::erase_if(state.links, [&](const State::Link& link) {
      return !is_live[link.to] || (link.rule != State::kNoRule && !is_live[link.rule]);
    });
  }
}

}  // namespace pagoda::grammar
