// The filters that work on the elements of a list, dict or string.
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace pagoda::jinja {
namespace {

Values items_of(Context& context, const Value& value) {
  const List list = elements(context, value);
  context.step(list.size);
  Values items(list.size);
  for (int64_t i = 0; i < list.size; ++i) items[i] = list[i];
  return items;
}

Value generator(const Call& call, const Values& items) {
  return make_list(call.context, items, List::Kind::kGenerator);
}

// Gives what an item is sorted or told apart by.
auto key_function(Context& context, const Value& case_sensitive, const Value& attribute) {
  return [&context, case_sensitive, attribute](const Value& item) {
    const Value key = get_path(context, item, attribute);
    return key.is_string() && !case_sensitive.is_true() ? invoke(context, *find_method(key, "lower"), key, {}) : key;
  };
}

template <class KeyOf>
Value sorted(Context& context, Values items, bool descending, KeyOf key_of) {
  std::vector<Dict::Entry> keyed;
  keyed.reserve(items.size());
  for (const Value& item : items) keyed.push_back({key_of(item), item});
  std::ranges::stable_sort(keyed, [&](const Dict::Entry& a, const Dict::Entry& b) {
    const std::partial_ordering order = compare(context, a.key, b.key);
    return descending ? std::is_gt(order) : std::is_lt(order);
  });
  std::ranges::transform(keyed, items.begin(), &Dict::Entry::value);
  return make_list(context, items);
}

Value sort(const Call& call) {
  return sorted(call.context, items_of(call.context, call.subject), call.optional(0).is_true(),
                key_function(call.context, call.optional(1), call.optional(2)));
}

Value items(const Call& call) {
  if (!call.subject.is_defined()) return generator(call, {});
  if (!call.subject.dict()) call.subject.fail("a dict");
  return view_of(call.context, *call.subject.dict(), List::Kind::kGenerator);
}

Value dictsort(const Call& call) {
  call.subject.require_defined();
  const std::string_view by = call.optional(1, "key").string();
  if (by != "key" && by != "value") throw Error("dictsort cannot sort by '{}'; use key or value", by);
  return sorted(call.context, items_of(call.context, items(call)), call.optional(2).is_true(),
                key_function(call.context, call.optional(0), by == "key" ? 0 : 1));
}

Value unique(const Call& call) {
  const auto key_of = key_function(call.context, call.optional(0), call.optional(1));
  Dict seen(call.context);
  Values kept;
  for (const Value& item : items_of(call.context, call.subject)) {
    seen.set(key_of(item), None{});
    if (seen.entries().size() > kept.size()) kept.push_back(item);
  }
  return generator(call, kept);
}

template <Operator kBetter>
Value extreme(const Call& call) {
  const auto key_of = key_function(call.context, call.optional(0), call.optional(1));
  std::optional<Dict::Entry> best;
  for (const Value& item : items_of(call.context, call.subject)) {
    const Value key = key_of(item);
    if (!best || operate(call.context, kBetter, key, best->key).is_true()) best = {key, item};
  }
  return best ? best->value : Value();
}

Value sum(const Call& call) {
  Value total = call.optional(1, 0);
  for (const Value& item : items_of(call.context, call.subject)) {
    total = operate(call.context, Operator::kAdd, total, get_path(call.context, item, call.optional(0)));
  }
  return total;
}

Value join(const Call& call) {
  const std::string_view separator = to_string(call.context, call.optional(0, ""));
  const Values parts = items_of(call.context, call.subject);
  std::string out;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) append(out, separator);
    write_str(out, get_path(call.context, parts[i], call.optional(1)));
  }
  return call.context.store(out);
}

// Calls the filter or test that is named at `position`, with the arguments after that.
Value delegate(const Call& call, const Builtin& (*named)(std::string_view), size_t position, const Value& subject) {
  const Builtin& builtin = named(call.required(position).string());
  // Each argument may name `map` once more, and so make a call within this one.
  check_data_depth(static_cast<int>(call.arguments.positional.size()));
  const Arguments rest{call.arguments.positional.subspan(position + 1), call.arguments.keywords};
  return invoke(call.context, builtin, subject, rest);
}

Value map(const Call& call) {
  if (!call.subject.is_true()) return generator(call, {});
  const Dict* keywords = call.add_keywords(make_dict(call.context));
  const Value* attribute = call.arguments.positional.empty() ? keywords->find("attribute") : nullptr;
  const Value* fallback = keywords->find("default");
  Values results = items_of(call.context, call.subject);
  for (Value& item : results) {
    item = attribute ? get_path(call.context, item, *attribute) : delegate(call, filter_named, 0, item);
    if (attribute && fallback && !fallback->is<None>() && !item.is_defined()) item = *fallback;
  }
  return generator(call, results);
}

template <bool kKeep, bool kByAttribute>
Value select(const Call& call) {
  if (!call.subject.is_true()) return generator(call, {});
  constexpr size_t kTestPosition = kByAttribute ? 1 : 0;
  Values kept = items_of(call.context, call.subject);
  std::erase_if(kept, [&](const Value& item) {
    const Value tested = kByAttribute ? get_path(call.context, item, call.required(0)) : item;
    const bool has_test = call.arguments.positional.size() > kTestPosition;
    return (has_test ? delegate(call, test_named, kTestPosition, tested) : tested).is_true() != kKeep;
  });
  return generator(call, kept);
}

Value length(const Call& call) {
  const Value& value = call.subject;
  if (value.is_string()) return static_cast<int64_t>(count_characters(call.context.scan(value.string())));
  if (value.dict()) return std::ssize(value.dict()->entries());
  if (value.list()) return value.list()->size;
  if (value.is_defined()) value.fail("something with a length");
  return 0;
}

template <int kIndex>
Value end_item(const Call& call) {
  if (call.subject.is_string()) return get_item(call.context, call.subject, kIndex);
  const List list = elements(call.context, call.subject);
  return list.size > 0 ? list[kIndex < 0 ? list.size - 1 : 0] : Value();
}

Value list(const Call& call) {
  List copy = elements(call.context, call.subject);
  if (!copy.array) return make_list(call.context, items_of(call.context, &copy));
  copy.kind = List::Kind::kList;
  return call.context.make<List>(copy);
}

Value reverse(const Call& call) {
  const Value reversed =
      get_slice(call.context, call.subject.is_string() ? call.subject : list(call), None{}, None{}, -1);
  // Python reverses a generator by way of a list, and anything else lazily.
  const bool was_generator = call.subject.list() && call.subject.list()->kind == List::Kind::kGenerator;
  if (reversed.list() && !was_generator) reversed.list()->kind = List::Kind::kGenerator;
  return reversed;
}

constexpr Builtin kFilters[] = {
    {"count", length},
    {"dictsort", dictsort, {"case_sensitive", "by", "reverse"}},
    {"first", end_item<0>},
    {"items", items},
    {"join", join, {"d", "attribute"}},
    {"last", end_item<-1>},
    {"length", length},
    {"list", list},
    {"map", map, {"*"}},
    {"max", extreme<Operator::kGreater>, {"case_sensitive", "attribute"}},
    {"min", extreme<Operator::kLess>, {"case_sensitive", "attribute"}},
    {"reject", select<false, false>, {"*"}},
    {"rejectattr", select<false, true>, {"*"}},
    {"reverse", reverse},
    {"select", select<true, false>, {"*"}},
    {"selectattr", select<true, true>, {"*"}},
    {"sort", sort, {"reverse", "case_sensitive", "attribute"}},
    {"sum", sum, {"attribute", "start"}},
    {"unique", unique, {"case_sensitive", "attribute"}},
};

}  // namespace

std::span<const Builtin> list_filters() { return kFilters; }

}  // namespace pagoda::jinja
