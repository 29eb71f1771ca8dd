#include "text/jinja/value.h"

#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/jinja/unicode.h"

namespace pagoda::jinja {
namespace {

std::partial_ordering compare_numbers(const Value& a, const Value& b) {
  if (a.is_integer() && b.is_integer()) return a.integer() <=> b.integer();
  return a.number() <=> b.number();
}

bool is_key(const Value& value) {
  return value.is_string() || value.is_number() || value.is<None>() || !value.is_defined();
}

int key_rank(const Value& key) { return key.is_string() ? 0 : key.is_number() ? 1 : key.is<None>() ? 2 : 3; }

bool equal_lists(Context& context, const List& a, const List& b, int depth) {
  if (a.kind != b.kind || a.size != b.size) return false;
  for (int64_t i = 0; i < a.size; ++i) {
    if (!equal(context, a[i], b[i], depth + 1)) return false;
  }
  return true;
}

bool equal_dicts(Context& context, const Dict& a, const Dict& b, int depth) {
  if (&a == &b) return true;
  return a.entries().size() == b.entries().size() && std::ranges::all_of(a.entries(), [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.key);
           return other && equal(context, entry.value, *other, depth + 1);
         });
}

}  // namespace

bool Value::is_true() const {
  if (is<bool>()) return get<bool>();
  if (is_string()) return !is_empty(string());
  if (is_number()) return number() != 0;
  if (list()) return list()->size > 0 || list()->kind == List::Kind::kGenerator;
  if (dict()) return !dict()->entries().empty();
  return is_defined() && !is<None>();
}

int64_t Value::integer() const {
  if (!is_integer()) fail("an integer");
  return is<bool>() ? get<bool>() : get<int64_t>();
}

double Value::number() const {
  if (!is_number()) fail("a number");
  if (is<Huge>()) return static_cast<double>(get<Huge>().value);
  return is<double>() ? get<double>() : static_cast<double>(integer());
}

std::string_view Value::string() const {
  if (!is_string()) fail("a string");
  return is<Markup>() ? get<Markup>().text : get<std::string_view>();
}

std::string_view Value::type_name() const {
  constexpr std::array kListNames{"list", "tuple", "range", "dict_keys", "dict_values", "dict_items", "generator"};
  constexpr std::array kNames{"undefined", "none", "boolean", "integer",   "integer", "float", "string",
                              "string",    "list", "dict",    "namespace", "loop",    "macro", "function"};
  static_assert(kNames.size() == std::variant_size_v<decltype(data_)>);
  return list() ? kListNames[static_cast<size_t>(list()->kind)] : kNames[data_.index()];
}

void Value::require_defined() const {
  if (is_defined()) return;
  const std::string_view name = get<Undefined>().name;
  throw name.empty() ? Error("a value is undefined") : Error("'{}' is undefined", name);
}

void Value::fail(std::string_view expected) const {
  require_defined();
  throw Error("expected {}, found {}", expected, type_name());
}

bool Dict::KeyOrder::operator()(const Value& a, const Value& b) const {
  if (a.is_string() && b.is_string()) return compare_text(a.string(), b.string()) < 0;
  if (a.is_number() && b.is_number()) return std::is_lt(compare_numbers(a, b));
  return key_rank(a) < key_rank(b);
}

const Value* Dict::find(const Value& key) const {
  if (!is_key(key)) return nullptr;
  if (key.is_string()) context_->scan(key.string());
  const auto found = index_.find(key);
  return found == index_.end() ? nullptr : &entries_[found->second].value;
}

void Dict::set(const Value& key, const Value& value) {
  if (!is_key(key)) key.fail("a string or a number as a key");
  if (key.is_string()) context_->scan(key.string());
  const auto [found, is_new] = index_.try_emplace(key, entries_.size());
  if (is_new) entries_.push_back({key});
  entries_[found->second].value = value;
}

Value make_list(Context& context, std::span<const Value> items, List::Kind kind) {
  const Values* copy = context.make<Values>(Values(items.begin(), items.end(), &context));
  return context.make<List>(kind, copy->data(), std::ssize(items));
}

Value from_json(Context& context, const Json& json, int depth) {
  check_data_depth(depth);
  if (json.is_string()) return context.store_untrusted(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
    return Huge{json.get<uint64_t>()};
  }
  if (json.is_number()) return json.get<int64_t>();
  if (json.is_array()) {
    Values items;
    items.reserve(json.size());
    for (const Json& item : json) items.push_back(from_json(context, item, depth + 1));
    return make_list(context, items);
  }
  if (!json.is_object()) return None{};
  Dict* dict = make_dict(context);
  for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
    dict->set(context.store_untrusted(key), from_json(context, item, depth + 1));
  }
  return dict;
}

List elements(Context& context, const Value& value) {
  if (List* list = value.list()) {
    const List items = *list;
    if (list->kind == List::Kind::kGenerator) list->size = 0;
    return items;
  }
  if (value.dict()) return *view_of(context, *value.dict(), List::Kind::kKeys).list();
  if (!value.is_defined()) return {};
  if (!value.is_string()) value.fail("something to loop over");
  Pieces characters(&context);
  split_characters(value.string(), characters);
  return *make_list(context, Values(characters.begin(), characters.end())).list();
}

Value view_of(Context& context, const Dict& dict, List::Kind kind) {
  Values items;
  for (const auto& [key, value] : dict.entries()) {
    if (kind == List::Kind::kKeys || kind == List::Kind::kValues) {
      items.push_back(kind == List::Kind::kKeys ? key : value);
    } else {
      items.push_back(make_list(context, std::array{key, value}, List::Kind::kTuple));
    }
  }
  return make_list(context, items, kind);
}

bool equal(Context& context, const Value& a, const Value& b, int depth) {
  context.step();
  check_data_depth(depth);
  if ((a.is_string() && b.is_string()) || (a.is_number() && b.is_number())) return std::is_eq(compare(context, a, b));
  if (a.list() && b.list()) return equal_lists(context, *a.list(), *b.list(), depth);
  if (a.dict() && b.dict()) return equal_dicts(context, *a.dict(), *b.dict(), depth);
  if (a.is<Namespace>() && b.is<Namespace>()) return a.get<Namespace>().attributes == b.get<Namespace>().attributes;
  return (a.is<None>() && b.is<None>()) || (!a.is_defined() && !b.is_defined());
}

std::partial_ordering compare(Context& context, const Value& a, const Value& b, int depth) {
  context.step();
  if (a.is_number() && b.is_number()) return compare_numbers(a, b);
  if (a.is_string() && b.is_string()) {
    context.step(std::min(a.string().size(), b.string().size()) / kBytesPerStep);
    return compare_text(a.string(), b.string()) <=> 0;
  }
  if (!a.list() || !b.list()) {
    a.require_defined();
    b.require_defined();
    throw Error("cannot order {} and {}", a.type_name(), b.type_name());
  }
  const List& left = *a.list();
  const List& right = *b.list();
  for (int64_t i = 0; i < std::min(left.size, right.size); ++i) {
    if (!equal(context, left[i], right[i], depth + 1)) return compare(context, left[i], right[i], depth + 1);
  }
  return left.size <=> right.size;
}

}  // namespace pagoda::jinja
