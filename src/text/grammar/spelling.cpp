#include "text/grammar/spelling.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "text/grammar/slices.h"

namespace pagoda::grammar {
namespace {

// One byte of a character's spelling: `base` plus so many of its bits, perhaps written as a hexadecimal digit.
struct Digit {
  uint8_t base;
  int bits = 0;
  bool is_hex = false;
};

struct Encoding {
  Range range;
  std::span<const Digit> digits;
  char32_t offset = 0;  // taken from the character first
};

constexpr Digit kTail{0x80, 6};
constexpr Digit kHex{0, 4, true};
constexpr auto kOneByte = std::to_array<Digit>({{0, 7}});
constexpr auto kTwoBytes = std::to_array<Digit>({{0xC0, 5}, kTail});
constexpr auto kThreeBytes = std::to_array<Digit>({{0xE0, 4}, kTail, kTail});
constexpr auto kFourBytes = std::to_array<Digit>({{0xF0, 3}, kTail, kTail, kTail});
constexpr auto kEscape = std::to_array<Digit>({{'u'}, kHex, kHex, kHex, kHex});
constexpr auto kSurrogatePair = std::to_array<Digit>(
    {{'u'}, {0xD, 0, true}, {8, 2, true}, kHex, kHex, {'\\'}, {'u'}, {0xD, 0, true}, {0xC, 2, true}, kHex, kHex});

constexpr auto kAscii = std::to_array<Encoding>({{{0, 0x7F}, kOneByte}});
constexpr auto kUnescapedAscii =
    std::to_array<Encoding>({{{' ', '!'}, kOneByte}, {{'#', '['}, kOneByte}, {{']', 0x7F}, kOneByte}});
constexpr auto kPastAscii = std::to_array<Encoding>(
    {{{0x80, 0x7FF}, kTwoBytes}, {{0x800, 0xFFFF}, kThreeBytes}, {{0x10000, kLastCharacter}, kFourBytes}});
constexpr auto kAfterBackslash =
    std::to_array<Encoding>({{{0, 0xFFFF}, kEscape}, {{0x10000, kLastCharacter}, kSurrogatePair, 0x10000}});

constexpr std::string_view kEscaped = "\"\\/\b\f\n\r\t";
constexpr std::string_view kEscapeLetters = "\"\\/bfnrt";

class Speller {
 public:
  Speller(Grammar& grammar, const Automaton& automaton) : grammar_(grammar), automaton_(automaton) {
    for (size_t i = 0; i < automaton.states.size(); ++i) ids.push_back(grammar.add_state());
  }

  void add_edges(bool is_json) {
    for (size_t i = 0; i < ids.size(); ++i) {
      std::map<StateId, StateId> after_backslash;  // by where the character leads
      for (const auto& [range, target] : automaton_.states[i].edges) {
        const StateId to = ids[target];
        spell(ids[i], range, is_json ? std::span<const Encoding>(kUnescapedAscii) : kAscii, to);
        spell(ids[i], range, kPastAscii, to);
        if (is_json) add_escapes(ids[i], range, to, after_backslash);
      }
    }
  }

  void add_hops() {
    for (size_t i = 0; i < ids.size(); ++i) {
      State& state = grammar_[ids[i]];
      std::map<StateId, uint8_t> hops;
      for (size_t slice = 0; slice < kSlices.size(); ++slice) {
        char32_t missing = overlap(slice, {0, kLastCharacter});
        for (const auto& [range, target] : automaton_.states[i].edges) {
          const char32_t count = overlap(slice, range);
          if (count > 0) hops[ids[target]] |= 1 << slice;
          missing -= count;
        }
        if (missing == 0) state.whole_slices |= 1 << slice;
      }
      for (const auto& [to, slices] : hops) state.hops.push_back({to, slices});
      state.has_hops = true;
    }
  }

  std::vector<StateId> ids;

 private:
  // A state inside a character, which is entered only if the count has room for that character.
  StateId add_state_before(StateId to) {
    const StateId id = grammar_.add_state();
    if (grammar_[to].max_count != kUnbounded) grammar_[id].max_count = grammar_[to].max_count - 1;
    return id;
  }

  void add_escapes(StateId from, Range range, StateId to, std::map<StateId, StateId>& after_backslash) {
    const auto backslash = [&] {
      const auto [entry, is_new] = after_backslash.try_emplace(to, grammar_.size());
      if (is_new) grammar_.add_edge(from, '\\', add_state_before(to));
      return entry->second;
    };
    for (size_t i = 0; i < kEscaped.size(); ++i) {
      const char32_t character = kEscaped[i];
      if (range.first <= character && character <= range.last) grammar_.add_edge(backslash(), kEscapeLetters[i], to);
    }
    // Escaped letters and digits would multiply a pattern's states, and no model writes them.
    if (range.first < ' ' || range.last > '~') spell(backslash(), range, kAfterBackslash, to);
  }

  void spell(StateId from, Range range, std::span<const Encoding> encodings, StateId to) {
    for (const auto& [covered, digits, offset] : encodings) {
      const Range part{std::max(range.first, covered.first), std::min(range.last, covered.last)};
      if (part.first <= part.last) add_digits(from, {part.first - offset, part.last - offset}, digits, to);
    }
  }

  // The first digit's lowest and highest values may allow only some of what follows. Those between allow all.
  void add_digits(StateId from, Range values, std::span<const Digit> digits, StateId to) {
    const std::span<const Digit> rest = digits.subspan(1);
    int shift = 0;
    for (const Digit& digit : rest) shift += digit.bits;
    const char32_t all = (1U << shift) - 1;
    for (char32_t value = values.first; value <= values.last;) {
      const bool is_whole = (value & all) == 0 && (value | all) <= values.last;
      const char32_t last = is_whole ? ((values.last + 1) & ~all) - 1 : std::min<char32_t>(value | all, values.last);
      const StateId next = rest.empty() ? to : state_reading({value & all, last & all}, rest, to);
      add_digit(from, digits[0], {value >> shift, last >> shift}, next);
      value = last + 1;
    }
  }

  StateId state_reading(Range values, std::span<const Digit> digits, StateId to) {
    const auto [entry, is_new] = inner_.try_emplace({to, digits.data(), values.first, values.last}, grammar_.size());
    if (is_new) add_digits(add_state_before(to), values, digits, to);
    return entry->second;
  }

  void add_digit(StateId from, Digit digit, Range values, StateId to) {
    const auto add = [&](int least, int most, int offset) {
      const int first = std::max(least, static_cast<int>(digit.base + values.first)) + offset;
      const int last = std::min(most, static_cast<int>(digit.base + values.last)) + offset;
      if (first <= last) grammar_[from].edges.push_back({static_cast<uint8_t>(first), static_cast<uint8_t>(last), to});
    };
    grammar_.budget().spend(1);
    if (!digit.is_hex) return add(0, 0xFF, 0);
    add(0, 9, '0');
    add(10, 15, 'a' - 10);
    add(10, 15, 'A' - 10);
  }

  Grammar& grammar_;
  const Automaton& automaton_;
  std::map<std::tuple<StateId, const Digit*, char32_t, char32_t>, StateId> inner_;
};

}  // namespace

void add_automaton(Grammar& grammar, StateId from, const Automaton& automaton, StateId to) {
  Speller speller(grammar, automaton);
  speller.add_edges(false);
  for (size_t i = 0; i < speller.ids.size(); ++i) {
    if (i == 0) grammar.add_skip(from, speller.ids[i]);
    if (automaton.states[i].accepts) grammar.add_skip(speller.ids[i], to);
  }
}

std::vector<StateId> add_free_text(Grammar& grammar, const Automaton& automaton) {
  Speller speller(grammar, automaton);
  speller.add_edges(false);
  speller.add_hops();
  return speller.ids;
}

StateId add_string_rule(Grammar& grammar, const Automaton& automaton, int max_characters) {
  const StateId end = grammar.add_state();
  if (automaton.states.empty() || automaton.states[0].distance > max_characters) return end;
  grammar[end].returns = true;
  Speller speller(grammar, automaton);
  for (size_t i = 0; i < speller.ids.size(); ++i) {
    if (automaton.states[i].accepts) grammar.add_edge(speller.ids[i], '"', end);
    if (max_characters == kUnbounded) continue;
    // Entering the rule counts too. A state is entered only while there is room to finish from it.
    grammar[speller.ids[i]].counts_to = kUnbounded;
    grammar[speller.ids[i]].max_count = 1 + max_characters - automaton.states[i].distance;
  }
  speller.add_edges(true);
  speller.add_hops();
  return speller.ids[0];
}

}  // namespace pagoda::grammar
