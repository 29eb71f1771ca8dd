// The filters that work on one string, number or other value.
#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace pagoda::jinja {
namespace {

Value string(const Call& call) { return call.like_subject(call.text()); }

Value call_method(const Call& call, std::string_view name, const Arguments& arguments) {
  const Value text = string(call);
  return invoke(call.context, *find_method(text, name), text, arguments);
}

Value same_as_method(const Call& call) { return call_method(call, call.builtin.name, call.arguments); }

Value replace(const Call& call) {
  const std::array<Value, 3> arguments{to_string(call.context, call.required(0)),
                                       to_string(call.context, call.required(1)),
                                       call.optional(2).is<None>() ? -1 : call.optional(2)};
  return call_method(call, "replace", {arguments});
}

// Unlike the method, it starts a word only after white space, a hyphen or an opening bracket.
Value title(const Call& call) {
  constexpr std::u32string_view kOpeners = U"-({[<";
  std::string out;
  bool starts_word = true;
  for (std::string_view rest = call.text(); !rest.empty(); call.context.step()) {
    const char* begin = rest.data();
    const int32_t code = pop_front(rest);
    out += change_case({begin, rest.data()}, starts_word ? Case::kUpper : Case::kLower);
    starts_word = is_space(code) || kOpeners.find(code) != kOpeners.npos;
  }
  return call.context.store(out);
}

// A string, or a number of spaces.
std::string_view indentation(Context& context, const Value& width) {
  return width.is_string() ? width.string() : operate(context, Operator::kMultiply, " ", width).string();
}

Value indent(const Call& call) {
  const std::string_view prefix = indentation(call.context, call.optional(0, 4));
  const std::string text = std::string(call.subject.string()) + '\n';
  Pieces lines(&call.context);
  call.context.step(text.size());
  split_lines(text, false, lines);
  std::string out;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) out += '\n';
    if (i == 0 ? call.optional(1).is_true() : !lines[i].empty() || call.optional(2).is_true()) append(out, prefix);
    append(out, lines[i]);
  }
  return call.like_subject(call.context.store(out));
}

Value format(const Call& call) {
  const std::span<const Value> values = call.arguments.positional;
  return format_percent(call.context, call.text(), {.array = values.data(), .size = std::ssize(values)});
}

Value tojson(const Call& call) {
  JsonStyle style{.ensure_ascii = call.optional(0).is_true(), .sort_keys = call.optional(3).is_true()};
  if (!call.optional(1).is<None>()) {
    style.indent = indentation(call.context, call.optional(1));
    style.item_separator = ",";
  }
  if (!call.optional(2).is<None>()) {
    const List separators = elements(call.context, call.optional(2));
    if (separators.size != 2) throw Error("tojson needs 2 separators, not {}", separators.size);
    style.item_separator = separators[0].string();
    style.key_separator = separators[1].string();
  }
  return to_json(call.context, call.subject, style);
}

// Not in Jinja2, but some templates ask for it where a tool call's arguments are a string.
Value parse_json(const Call& call) {
  const std::string text = without_barriers(call.subject.string());
  // Parsing an object takes time in proportion to the square of its keys.
  const auto keys = static_cast<size_t>(std::ranges::count(text, ':'));
  call.context.step(text.size() + keys * keys / kBytesPerStep);
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    check_data_depth(depth);
    return true;
  };
  const Json json = Json::parse(text, limit_depth, false);
  if (json.is_discarded()) throw Error("from_json: the string is not valid JSON");
  return from_json(call.context, json);
}

Value or_default(const Call& call) {
  const bool missing = call.optional(1).is_true() ? !call.subject.is_true() : !call.subject.is_defined();
  return missing ? call.optional(0, "") : call.subject;
}

template <class Number>
std::optional<Number> parse_number(const Call& call) {
  if (!call.subject.is_string()) return std::nullopt;
  call.context.step(call.text().size());
  std::string text = without_barriers(strip(call.text(), Side::kBoth));
  if (text.starts_with('+')) text.erase(0, 1);
  Number number{};
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), number);
  return status == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::optional<double> as_real(const Call& call) {
  call.subject.require_defined();
  return call.subject.is_number() ? call.subject.number() : parse_number<double>(call);
}

Value to_float(const Call& call) {
  const std::optional<double> number = as_real(call);
  return number ? *number : call.optional(0, 0.0);
}

Value to_int(const Call& call) {
  if (call.subject.is_integer()) return call.subject.integer();
  if (const std::optional<int64_t> exact = parse_number<int64_t>(call)) return *exact;
  const std::optional<double> number = as_real(call);
  if (!number || !std::isfinite(*number)) return call.optional(0, 0);
  if (std::abs(*number) >= 0x1p63) throw Error("{} does not fit in 64 bits", *number);
  return static_cast<int64_t>(*number);
}

Value absolute(const Call& call) {
  return operate(call.context, Operator::kMultiply, call.subject, std::signbit(call.subject.number()) ? -1 : 1);
}

Value round_number(const Call& call) {
  constexpr int64_t kMaxDigits = 17;
  const int64_t digits = call.optional(0, 0).integer();
  if (digits < 0 || digits > kMaxDigits) throw Error("round takes 0 to {} digits, not {}", kMaxDigits, digits);
  const std::string_view method = call.optional(1, "common").string();
  const double number = call.subject.number();
  const double scale = std::pow(10.0, static_cast<double>(digits));
  if (method == "ceil") return std::ceil(number * scale) / scale;
  if (method == "floor") return std::floor(number * scale) / scale;
  if (method != "common") throw Error("round's method is '{}'; use common, ceil or floor", method);
  if (call.subject.is_integer()) return call.subject;
  // Python rounds the exact decimal value, as printing does; scaling would round twice.
  const std::string text = fmt::format("{:.{}f}", number, digits);
  double rounded = 0;
  std::from_chars(text.data(), text.data() + text.size(), rounded);
  return rounded;
}

Value escape_html(const Call& call) { return escape(call.context, call.subject); }

constexpr Builtin kFilters[] = {
    {"abs", absolute},
    {"capitalize", same_as_method},
    {"d", or_default, {"default_value", "boolean"}},
    {"default", or_default, {"default_value", "boolean"}},
    {"e", escape_html},
    {"escape", escape_html},
    {"float", to_float, {"default"}},
    {"format", format, {"*"}},
    {"from_json", parse_json},
    {"indent", indent, {"width", "first", "blank"}},
    {"int", to_int, {"default"}},
    {"lower", same_as_method},
    {"replace", replace, {"old", "new", "count"}},
    {"round", round_number, {"precision", "method"}},
    {"safe", [](const Call& call) -> Value { return Markup{call.text()}; }},
    {"string", string},
    {"title", title},
    {"tojson", tojson, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", [](const Call& call) { return call_method(call, "strip", call.arguments); }, {"chars"}},
    {"upper", same_as_method},
};

}  // namespace

std::span<const Builtin> value_filters() { return kFilters; }

}  // namespace pagoda::jinja
