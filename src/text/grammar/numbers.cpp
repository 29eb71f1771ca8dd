#include "text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "text/grammar/pattern.h"

namespace pagoda::grammar {
namespace {

using Key = Behaviour::Key;

int sign_of(int64_t value) { return (value > 0) - (value < 0); }

// Reads a number a digit at a time, and compares its magnitude with each bound's as it goes.
class NumberReader {
 public:
  NumberReader(const NumberRules& rules, const Decimal* divisor) : rules_(rules) {
    for (const auto& [value, side, is_exclusive] : rules.bounds) {
      const bool forces_digits = value.is_negative == (side < 0);
      if (forces_digits) max_whole_ = std::max(max_whole_, static_cast<int>(value.whole.size()) + 1);
    }
    if (divisor) {
      const std::string digits = divisor->whole + divisor->fraction;
      if (std::from_chars(digits.data(), digits.data() + digits.size(), modulus_).ec != std::errc()) {
        throw Error("it has too many digits");
      }
      scale_ = static_cast<int>(divisor->fraction.size());
      max_fraction_ = scale_;
    }
    if (rules.is_integer) max_fraction_ = 0;
  }

  Automaton automaton(Budget& budget) const {
    const auto cuts = [](const Key&, std::vector<char32_t>& out) {
      for (char32_t character = '-'; character <= '9' + 1; ++character) out.push_back(character);
    };
    return explore({.start = Key(kOrders + rules_.bounds.size()),
                    .cuts = cuts,
                    .step = [&](Key key, char32_t c) { return read(key, c) ? std::optional(key) : std::nullopt; },
                    .accepts = [&](const Key& key) { return accepts(key); }},
                   budget);
  }

 private:
  // The places in a key. `kDigits` counts those of the present part, and `kOrders` starts one for each bound.
  enum Place { kInFraction, kNegative, kNonzero, kDigits, kRemainder, kOrders };

  bool read(Key& key, char32_t character) const {
    if (character >= '0' && character <= '9') return read_digit(key, static_cast<char>(character));
    if (key[kInFraction]) return false;
    if (character == '-') return key[kDigits] == 0 && !std::exchange(key[kNegative], 1);
    if (character != '.' || key[kDigits] == 0) return false;
    end_whole(key);
    return true;
  }

  bool read_digit(Key& key, char digit) const {
    const int place = key[kDigits]++;
    if (place == (key[kInFraction] ? max_fraction_ : max_whole_)) return false;
    if (!key[kInFraction] && place > 0 && !key[kNonzero]) return false;
    key[kNonzero] |= digit != '0';
    key[kRemainder] = static_cast<int>((key[kRemainder] * int64_t{10} + digit - '0') % modulus_);
    for (size_t i = 0; i < rules_.bounds.size(); ++i) {
      const Decimal& bound = rules_.bounds[i].value;
      const std::string& digits = key[kInFraction] ? bound.fraction : bound.whole;
      if (key[kOrders + i] == 0) key[kOrders + i] = sign_of(digit - (place < std::ssize(digits) ? digits[place] : '0'));
    }
    return true;
  }

  // Of two whole parts, the longer is the greater.
  void end_whole(Key& key) const {
    for (size_t i = 0; i < rules_.bounds.size(); ++i) {
      const int order = sign_of(key[kDigits] - std::ssize(rules_.bounds[i].value.whole));
      if (order != 0) key[kOrders + i] = order;
    }
    key[kInFraction] = 1;
    key[kDigits] = 0;
  }

  bool accepts(Key key) const {
    if (key[kDigits] == 0 || (key[kNegative] && !key[kNonzero])) return false;
    if (!key[kInFraction]) end_whole(key);
    int64_t remainder = key[kRemainder];
    for (int place = key[kDigits]; place < scale_; ++place) remainder = remainder * 10 % modulus_;
    for (size_t i = 0; i < rules_.bounds.size(); ++i) {
      const auto& [bound, side, is_exclusive] = rules_.bounds[i];
      int order = key[kOrders + i];
      if (order == 0 && key[kDigits] < std::ssize(bound.fraction)) order = -1;
      if (bound.is_negative != (key[kNegative] != 0)) order = 1;
      if (key[kNegative]) order = -order;
      if (order == 0 ? is_exclusive : order != side) return false;
    }
    return remainder == 0;
  }

  const NumberRules& rules_;
  int max_whole_ = kMaxWholeDigits;
  int max_fraction_ = kMaxFractionDigits;
  int modulus_ = 1;  // the divisor × 10^scale
  int scale_ = 0;
};

}  // namespace

Decimal Decimal::of(const Json& number) {
  std::string text = number.dump();
  if (number.is_number_float()) {
    std::array<char, 400> buffer;                     // a double has up to 309 digits before its point, or 324 after
    const double value = number.get<double>() + 0.0;  // never -0
    text.assign(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value, std::chars_format::fixed).ptr);
  }
  const bool is_negative = text[0] == '-';
  const size_t point = std::min(text.find('.'), text.size());
  return {is_negative, text.substr(is_negative, point - is_negative), text.substr(std::min(point + 1, text.size()))};
}

std::string Decimal::text() const {
  return fmt::format("{}{}{}{}", is_negative ? "-" : "", whole, fraction.empty() ? "" : ".", fraction);
}

void NumberRules::add_bound(const Json& number, int side, bool is_exclusive) {
  // A client reads a double, which would round 0.99999999999999999 up to the bound that it must stay under.
  if (is_exclusive && !is_integer) {
    const double inside = std::nextafter(number.get<double>(), side * std::numeric_limits<double>::max());
    bounds.push_back({Decimal::of(inside), side, false});
  } else {
    bounds.push_back({Decimal::of(number), side, is_exclusive});
  }
}

Automaton number_automaton(const NumberRules& rules, Budget& budget) {
  if (!rules.is_integer && rules.bounds.empty() && rules.divisors.empty()) {
    return match_pattern(fmt::format(R"(-?(0|[1-9]\d{{0,{}}})(\.\d{{1,{}}})?([eE][+-]?\d\d?)?)", kMaxWholeDigits - 1,
                                     kMaxFractionDigits),
                         budget);
  }
  Automaton numbers = NumberReader(rules, nullptr).automaton(budget);
  for (const Decimal& divisor : rules.divisors) {
    numbers = both(numbers, NumberReader(rules, &divisor).automaton(budget), budget);
  }
  return numbers;
}

}  // namespace pagoda::grammar
