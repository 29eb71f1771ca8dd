// Deterministic automata over Unicode characters: the strings and numbers that a schema allows.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/limits.h"

namespace pagoda::grammar {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

struct Range {
  char32_t first;
  char32_t last;
};

// It starts in state 0, and every state leads to one that accepts. So one that matches nothing has no states.
struct Automaton {
  static constexpr int kDead = -1;

  struct Edge {
    Range range;
    int to;
  };

  struct State {
    std::vector<Edge> edges;  // in order, and without surrogates
    bool accepts = false;
    int distance = 0;  // the fewest characters to a state that accepts
  };

  int start() const { return states.empty() ? kDead : 0; }

  // These take `kDead` too.
  int next(int state, char32_t character) const;
  bool accepts(int state) const { return state != kDead && states[state].accepts; }
  bool loops_on_everything(int state) const;
  void add_cuts(int state, std::vector<char32_t>& cuts) const;

  bool matches(std::string_view text) const;

  std::vector<State> states;
};

// An automaton told by its behaviour. A state is any list of numbers.
struct Behaviour {
  using Key = std::vector<int>;

  Key start;
  std::function<void(const Key&, std::vector<char32_t>&)> cuts;  // adds the characters at which `step` may change
  std::function<std::optional<Key>(const Key&, char32_t)> step;
  std::function<bool(const Key&)> accepts;
};

Automaton explore(const Behaviour& behaviour, Budget& budget);

Automaton at_least(int characters, Budget& budget);
Automaton one_of(std::span<const std::string> words, Budget& budget);
Automaton both(const Automaton& a, const Automaton& b, Budget& budget);
Automaton without(const Automaton& a, const Automaton& b, Budget& budget);

}  // namespace pagoda::grammar
