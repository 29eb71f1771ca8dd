#include "text/jinja/access.h"

#include <charconv>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/loop.h"
#include "text/jinja/unicode.h"

namespace pagoda::jinja {
namespace {

// Past the end of anything that fits in memory, and small enough to compute with.
constexpr int64_t kFar = int64_t{1} << 30;

int64_t bound_or(const Value& bound, int64_t fallback) {
  return bound.is<None>() ? fallback : std::clamp(bound.integer(), -kFar, kFar);
}

List slice_list(const List& list, const Value& start, const Value& stop, int64_t step) {
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto position = [&](int64_t index) {
    return std::clamp(index < 0 ? index + list.size : index, lowest, list.size + lowest);
  };
  const int64_t first = position(bound_or(start, step > 0 ? -kFar : kFar));
  const int64_t size = count_steps(first, position(bound_or(stop, step > 0 ? kFar : -kFar)), step);
  if (size == 0) return {list.kind};
  return {list.kind, list.array, size, list.first + first * list.stride, size > 1 ? list.stride * step : 1};
}

std::string_view slice_text(Context& context, std::string_view text, int64_t start, int64_t stop) {
  const auto offset = [&](int64_t index) {
    if (index == kFar) return text.size();
    context.step(std::min<size_t>(std::abs(index), text.size()) / 4);
    return offset_of(text, index);
  };
  return cut(text, offset(start), offset(stop));
}

Value get_element(Context& context, const Value& value, int64_t index) {
  if (value.is_string()) {
    const std::string_view character = slice_text(context, value.string(), index, index == -1 ? kFar : index + 1);
    if (!character.empty()) return character;
  } else if (const List* list = value.list(); list && list->is_sequence()) {
    if (index >= -list->size && index < list->size) return (*list)[index < 0 ? index + list->size : index];
  }
  return {};
}

}  // namespace

Value get_attribute(Context& context, const Value& value, std::string_view name) {
  value.require_defined();
  if (const Builtin* method = find_method(value, name)) return Function{method, context.make<Value>(value)};
  if (value.is<Loop*>()) return value.get<Loop*>()->attribute(name);
  const Dict* dict = value.is<Namespace>() ? value.get<Namespace>().attributes : value.dict();
  const Value* found = dict ? dict->find(name) : nullptr;
  return found ? *found : Undefined{name};
}

Value get_item(Context& context, const Value& value, const Value& key) {
  value.require_defined();
  if (const Value* found = value.dict() ? value.dict()->find(key) : nullptr) return *found;
  if (key.is_string()) return get_attribute(context, value, key.string());
  return key.is_integer() ? get_element(context, value, bound_or(key, 0)) : Value();
}

Value get_slice(Context& context, const Value& value, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = bound_or(step, 1);
  if (stride == 0) throw Error("a slice's step cannot be zero");
  if (value.list() && value.list()->is_sequence()) {
    return context.make<List>(slice_list(*value.list(), start, stop, stride));
  }
  if (!value.is_string()) value.fail("a string or a list to slice");
  if (stride == 1) return slice_text(context, value.string(), bound_or(start, 0), bound_or(stop, kFar));
  const List characters = slice_list(elements(context, value), start, stop, stride);
  std::string text;
  for (int64_t i = 0; i < characters.size; ++i) text += characters[i].string();
  return context.store(text);
}

Value get_path(Context& context, Value value, const Value& path) {
  if (!path.is_string()) return path.is<None>() ? value : get_item(context, value, path);
  for (std::string_view rest = context.scan(path.string());;) {
    context.step();
    const std::string_view part = rest.substr(0, rest.find('.'));
    uint32_t index = 0;
    const auto [end, status] = std::from_chars(part.begin(), part.end(), index);
    value = get_item(context, value, status == std::errc() && end == part.end() ? Value(int64_t{index}) : part);
    if (part.size() == rest.size()) return value;
    rest.remove_prefix(part.size() + 1);
  }
}

int64_t count_steps(int64_t start, int64_t stop, int64_t step) {
  if (step > 0) return start < stop ? (stop - start - 1) / step + 1 : 0;
  return start > stop ? (stop - start + 1) / step + 1 : 0;
}

}  // namespace pagoda::jinja
