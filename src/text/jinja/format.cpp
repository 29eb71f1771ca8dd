#include "text/jinja/format.h"

#include <fmt/printf.h>

#include <charconv>

#include "base/error.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace pagoda::jinja {
namespace {

// Room for "%+08.3f", but not for a width that would fill the memory.
constexpr size_t kMaxConversionBytes = 7;

// Copies up to the first of `stops`, and returns whether there is one.
bool copy_until(std::string& out, std::string_view& format, std::string_view stops) {
  const size_t size = std::min(format.find_first_of(stops), format.size());
  append(out, format.substr(0, size));
  format.remove_prefix(size);
  return !format.empty();
}

// Removes and returns everything up to and including `last`.
std::string take_through(std::string_view& format, size_t last) {
  if (last == format.npos) throw Error("a format string ends inside a field");
  std::string field = without_barriers(format.substr(0, last + 1));
  format.remove_prefix(last + 1);
  return field;
}

void write_conversion(std::string& out, const std::string& conversion, const Value& value) {
  if (conversion == "%s") return write_str(out, value);
  if (conversion == "%r") return write_repr(out, value);
  const auto is_one_of = [&](std::string_view letters) {
    return conversion.size() <= kMaxConversionBytes && letters.find(conversion.back()) != letters.npos;
  };
  if (is_one_of("dixXo")) return append(out, fmt::sprintf(conversion, value.integer()));
  if (is_one_of("efg")) return append(out, fmt::sprintf(conversion, value.number()));
  throw Error("the format '{}' is not supported", conversion);
}

const Value& field_value(std::string_view field, size_t& next, std::span<const Value> positional, const Dict& named) {
  size_t index = field.empty() ? next++ : positional.size();
  const char* end = field.data() + field.size();
  if (std::from_chars(field.data(), end, index).ptr == end && index < positional.size()) return positional[index];
  if (const Value* value = named.find(field)) return *value;
  throw Error("the format field '{{{}}}' is not a plain name or position of an argument", field);
}

}  // namespace

std::string_view format_percent(Context& context, std::string_view format, const List& values) {
  std::string out;
  int64_t used = 0;
  for (context.scan(format); copy_until(out, format, "%");) {
    const std::string conversion = take_through(format, format.find_first_not_of("+- #.0123456789\xFF", 1));
    if (conversion == "%%") {
      out += '%';
      continue;
    }
    if (used == values.size) throw Error("a format string has more fields than values");
    try {
      write_conversion(out, conversion, values[used++]);
    } catch (const fmt::format_error&) {
      throw Error("the format '{}' is malformed", conversion);
    }
  }
  if (used < values.size) throw Error("a format string has more values than fields");
  return context.store(out);
}

std::string_view format_braces(Context& context, std::string_view format, std::span<const Value> positional,
                               const Dict& named) {
  std::string out;
  size_t next = 0;
  for (context.scan(format); copy_until(out, format, "{}");) {
    if (format.starts_with("{{") || format.starts_with("}}")) {
      out += format[0];
      format.remove_prefix(2);
      continue;
    }
    if (format[0] == '}') throw Error("a format string has a single '}}'; double it");
    format.remove_prefix(1);
    std::string field = take_through(format, format.find('}'));
    field.pop_back();
    write_str(out, field_value(field, next, positional, named));
  }
  return context.store(out);
}

}  // namespace pagoda::jinja
