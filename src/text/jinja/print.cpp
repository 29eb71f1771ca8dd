#include "text/jinja/print.h"

#include <cmath>

#include "base/error.h"
#include "text/jinja/unicode.h"

namespace pagoda::jinja {
namespace {

// Copies `text`, with its barriers. `escape_of` gives what to write for a character, or nothing to keep it.
template <class Escape>
void write_escaped(std::string& out, std::string_view text, Escape escape_of) {
  const char* copied = text.data();
  while (!text.empty()) {
    if (text.starts_with(kBarrier)) {
      text.remove_prefix(1);
      continue;
    }
    const char* begin = text.data();
    const std::string escaped = escape_of(pop_front(text));
    if (escaped.empty()) continue;
    append(out, {copied, begin});
    append(out, escaped);
    copied = text.data();
  }
  append(out, {copied, text.data()});
}

// A backslash and the letter that stands for `code`, if that is among `codes`.
std::string short_escape(int32_t code, std::string_view codes, std::string_view letters) {
  const size_t index = code < 0x80 ? codes.find(static_cast<char>(code)) : codes.npos;
  return index == codes.npos ? std::string() : std::string{'\\', letters[index]};
}

void write_string_repr(std::string& out, std::string_view text) {
  const char quote = text.find('\'') != text.npos && text.find('"') == text.npos ? '"' : '\'';
  out += quote;
  write_escaped(out, text, [&](int32_t code) -> std::string {
    if (code == quote || code == '\\') return {'\\', static_cast<char>(code)};
    if (is_printable(code)) return {};
    if (std::string escaped = short_escape(code, "\n\r\t", "nrt"); !escaped.empty()) return escaped;
    if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
    return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  });
  out += quote;
}

std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == text.npos ? text + ".0" : text;
}

void write_list_repr(std::string& out, const Value& value, int depth) {
  const List& list = *value.list();
  const bool is_tuple = list.kind == List::Kind::kTuple;
  if (list.kind == List::Kind::kGenerator) throw Error("cannot print a generator; add `| list`");
  if (list.kind == List::Kind::kRange) {
    const std::string stride = list.stride == 1 ? "" : fmt::format(", {}", list.stride);
    append(out, fmt::format("range({}, {}{})", list.first, list.first + list.size * list.stride, stride));
    return;
  }
  if (!list.is_sequence()) append(out, fmt::format("{}(", value.type_name()));
  append(out, is_tuple ? "(" : "[");
  for (int64_t i = 0; i < list.size; ++i) {
    if (i > 0) append(out, ", ");
    write_repr(out, list[i], depth + 1);
  }
  append(out, !is_tuple ? "]" : list.size == 1 ? ",)" : ")");
  if (!list.is_sequence()) append(out, ")");
}

void write_dict_repr(std::string& out, const Dict& dict, int depth) {
  append(out, "{");
  for (const Dict::Entry& entry : dict.entries()) {
    if (&entry != dict.entries().data()) append(out, ", ");
    write_repr(out, entry.key, depth + 1);
    append(out, ": ");
    write_repr(out, entry.value, depth + 1);
  }
  append(out, "}");
}

class JsonWriter {
 public:
  JsonWriter(Context& context, const JsonStyle& style, std::string& out)
      : context_(context), style_(style), out_(out) {}

  void write(const Value& value, int depth) {
    check_data_depth(depth);
    if (value.is_string()) {
      write_string(value.string());
    } else if (value.dict()) {
      write_dict(*value.dict(), depth);
    } else if (const List* list = value.list(); list && list->kind <= List::Kind::kTuple) {
      write_items("[]", list->size, depth, [&](int64_t i) { write((*list)[i], depth + 1); });
    } else {
      append(out_, scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is<None>()) return "null";
    if (value.is<bool>()) return value.is_true() ? "true" : "false";
    if (!value.is_number()) value.fail("a value that JSON can hold");
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
    std::string text;
    write_repr(text, value);
    return text;
  }

  void write_string(std::string_view text) {
    out_ += '"';
    write_escaped(out_, text, [&](int32_t code) -> std::string {
      if (code >= ' ' && code != '"' && code != '\\' && (code < 0x7F || !style_.ensure_ascii)) return {};
      if (std::string escaped = short_escape(code, "\"\\\n\r\t\b\f", "\"\\nrtbf"); !escaped.empty()) return escaped;
      if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
    });
    out_ += '"';
  }

  void write_dict(const Dict& dict, int depth) {
    std::vector<Dict::Entry> entries(dict.entries().begin(), dict.entries().end());
    if (style_.sort_keys) {
      std::ranges::stable_sort(entries, [&](auto& a, auto& b) { return std::is_lt(compare(context_, a.key, b.key)); });
    }
    write_items("{}", std::ssize(entries), depth, [&](int64_t i) {
      const auto& [key, value] = entries[i];
      write_string(key.is_string() ? key.string() : scalar(key));
      append(out_, style_.key_separator);
      write(value, depth + 1);
    });
  }

  template <class WriteItem>
  void write_items(std::string_view brackets, int64_t count, int depth, WriteItem write_item) {
    append(out_, brackets.substr(0, 1));
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) append(out_, style_.item_separator);
      break_line(depth + 1);
      write_item(i);
    }
    if (count > 0) break_line(depth);
    append(out_, brackets.substr(1));
  }

  void break_line(int depth) {
    if (!style_.indent) return;
    append(out_, "\n");
    for (int i = 0; i < depth; ++i) append(out_, *style_.indent);
  }

  Context& context_;
  const JsonStyle& style_;
  std::string& out_;
};

}  // namespace

void write_str(std::string& out, const Value& value) {
  if (value.is_string()) {
    append(out, value.string());
  } else if (value.is_defined()) {
    write_repr(out, value);
  }
}

void write_repr(std::string& out, const Value& value, int depth) {
  check_data_depth(depth);
  if (value.is_string()) return write_string_repr(out, value.string());
  if (value.list()) return write_list_repr(out, value, depth);
  if (value.dict()) return write_dict_repr(out, *value.dict(), depth);
  if (value.is<bool>()) return append(out, value.is_true() ? "True" : "False");
  if (value.is<int64_t>()) return append(out, std::to_string(value.integer()));
  if (value.is<Huge>()) return append(out, std::to_string(value.get<Huge>().value));
  if (value.is<double>()) return append(out, float_repr(value.number()));
  if (value.is<None>()) return append(out, "None");
  if (!value.is_defined()) return append(out, "Undefined");
  // Python would print the object's address.
  append(out, fmt::format("<{}>", value.type_name()));
}

std::string_view to_string(Context& context, const Value& value) {
  if (value.is_string()) return value.string();
  std::string text;
  write_str(text, value);
  return context.store(text);
}

Markup escape(Context& context, const Value& value) {
  if (value.is<Markup>()) return value.get<Markup>();
  std::string out;
  write_escaped(out, to_string(context, value), [](int32_t code) -> std::string {
    if (code == '"' || code == '\'') return fmt::format("&#{};", code);
    return code == '&' ? "&amp;" : code == '<' ? "&lt;" : code == '>' ? "&gt;" : "";
  });
  return {context.store(out)};
}

std::string_view to_json(Context& context, const Value& value, const JsonStyle& style) {
  std::string out;
  JsonWriter(context, style, out).write(value, 0);
  return context.store(out);
}

}  // namespace pagoda::jinja
