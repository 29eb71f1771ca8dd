#include "text/jinja/operators.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace pagoda::jinja {
namespace {

using enum Operator;

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b);

int64_t power(int64_t base, int64_t exponent) {
  if (exponent == 0) return 1;
  const int64_t root = power(base, exponent / 2);
  return integer_arithmetic(kMultiply, integer_arithmetic(kMultiply, root, root), exponent % 2 ? base : 1);
}

// Division rounds down, so a remainder has the divisor's sign.
int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  if (op == kPower) return power(a, b);
  if (op == kFloorDivide || op == kModulo) {
    if (b == -1) return op == kModulo ? 0 : integer_arithmetic(kSubtract, 0, a);
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return op == kModulo ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
  }
  int64_t result = 0;
  const bool overflow = op == kAdd        ? __builtin_add_overflow(a, b, &result)
                        : op == kSubtract ? __builtin_sub_overflow(a, b, &result)
                                          : __builtin_mul_overflow(a, b, &result);
  if (overflow) throw Error("{} {} {} does not fit in 64 bits", a, spelling(op), b);
  return result;
}

double real_arithmetic(Operator op, double a, double b) {
  if (op == kAdd) return a + b;
  if (op == kSubtract) return a - b;
  if (op == kMultiply) return a * b;
  if (op == kDivide) return a / b;
  if (op == kPower) return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == kModulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value arithmetic(Operator op, const Value& a, const Value& b) {
  if ((op == kDivide || op == kFloorDivide || op == kModulo) && b.number() == 0) throw Error("division by zero");
  if (a.is_integer() && b.is_integer() && op != kDivide && (op != kPower || b.integer() >= 0)) {
    return integer_arithmetic(op, a.integer(), b.integer());
  }
  return real_arithmetic(op, a.number(), b.number());
}

std::string_view concatenate_text(Context& context, std::string_view a, std::string_view b) {
  check_text_size(a.size() + b.size());
  const std::span<const char> text = context.concatenate<char>(a, b);
  return {text.data(), text.size()};
}

bool is_array(const Value& value) { return value.list() && value.list()->kind <= List::Kind::kTuple; }

std::span<const Value> contiguous(Context& context, const List& list) {
  if (list.size == 0) return {};
  if (list.stride == 1) return {list.array + list.first, static_cast<size_t>(list.size)};
  Values items;
  items.reserve(list.size);
  for (int64_t i = 0; i < list.size; ++i) items.push_back(list[i]);
  return contiguous(context, *make_list(context, items).list());
}

Value join(Context& context, const Value& a, const Value& b) {
  if (a.is<Markup>() || b.is<Markup>()) {
    return Markup{concatenate_text(context, escape(context, a).text, escape(context, b).text)};
  }
  if (a.is_string()) return concatenate_text(context, a.string(), b.string());
  const auto items = context.concatenate(contiguous(context, *a.list()), contiguous(context, *b.list()));
  return context.make<List>(a.list()->kind, items.data(), std::ssize(items));
}

Value repeat(Context& context, const Value& value, int64_t count) {
  if (count <= 0) return value.list() ? make_list(context, {}, value.list()->kind) : "";
  if (count == 1) return value;
  const Value half = repeat(context, value, count / 2);
  const Value even = join(context, half, half);
  return count % 2 ? join(context, even, value) : even;
}

bool contains(Context& context, const Value& container, const Value& item) {
  if (container.is_string()) return has_substring(context.scan(container.string()), context.scan(item.string()));
  if (container.dict()) return container.dict()->find(item) != nullptr;
  const List items = elements(context, container);
  for (int64_t i = 0; i < items.size; ++i) {
    if (equal(context, items[i], item)) return true;
  }
  return false;
}

Value calculate(Context& context, Operator op, const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) return arithmetic(op, a, b);
  if (op == kAdd && a.is_string() && b.is_string()) return join(context, a, b);
  if (op == kAdd && is_array(a) && is_array(b) && a.list()->kind == b.list()->kind) return join(context, a, b);
  if (op == kMultiply && (a.is_string() || is_array(a)) && b.is_integer()) return repeat(context, a, b.integer());
  if (op == kMultiply && (b.is_string() || is_array(b)) && a.is_integer()) return repeat(context, b, a.integer());
  if (op == kModulo && a.is_string()) {
    const bool is_tuple = b.list() && b.list()->kind == List::Kind::kTuple;
    return format_percent(context, a.string(), is_tuple ? *b.list() : List{.array = &b, .size = 1});
  }
  a.require_defined();
  b.require_defined();
  throw Error("cannot apply '{}' to {} and {}", spelling(op), a.type_name(), b.type_name());
}

}  // namespace

std::string_view spelling(Operator op) {
  static constexpr std::array<std::string_view, 16> kSpellings{"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                                               "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
  return kSpellings[static_cast<size_t>(op)];
}

Value operate(Context& context, Operator op, const Value& a, const Value& b) {
  switch (op) {
    case kConcatenate:
      return concatenate_text(context, to_string(context, a), to_string(context, b));
    case kEqual:
      return equal(context, a, b);
    case kNotEqual:
      return !equal(context, a, b);
    case kLess:
      return std::is_lt(compare(context, a, b));
    case kLessOrEqual:
      return std::is_lteq(compare(context, a, b));
    case kGreater:
      return std::is_gt(compare(context, a, b));
    case kGreaterOrEqual:
      return std::is_gteq(compare(context, a, b));
    case kIn:
      return contains(context, b, a);
    case kNotIn:
      return !contains(context, b, a);
    default:
      return calculate(context, op, a, b);
  }
}

}  // namespace pagoda::jinja
