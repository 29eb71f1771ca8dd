// The values that a template computes with. They behave as Python's do, and point into a Context.
#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/json.h"
#include "text/jinja/context.h"

namespace pagoda::jinja {

class Dict;
class Loop;
class Value;
struct Builtin;
struct List;
struct Macro;

struct Undefined {
  std::string_view name;  // what was looked for
};

struct None {};

// An integer from JSON that is too large for `int64_t`. It prints exactly, and computes as a float.
struct Huge {
  uint64_t value;
};

// A string that went through `safe` or `escape`: a plain string that is added to it gets escaped for HTML.
struct Markup {
  std::string_view text;
};

// The one value that a template can change.
struct Namespace {
  Dict* attributes;
};

struct Function {
  const Builtin* builtin;
  const Value* subject;  // of a method
};

class Value {
 public:
  Value() = default;
  Value(Undefined value) : data_(value) {}
  Value(None value) : data_(value) {}
  Value(std::same_as<bool> auto value) : data_(value) {}
  Value(std::signed_integral auto value) : data_(static_cast<int64_t>(value)) {}
  Value(Huge value) : data_(value) {}
  Value(double value) : data_(value) {}
  Value(std::string_view value) : data_(value) {}
  Value(const char* value) : data_(std::string_view(value)) {}
  Value(Markup value) : data_(value) {}
  Value(List* value) : data_(value) {}
  Value(const Dict* value) : data_(value) {}
  Value(Namespace value) : data_(value) {}
  Value(Loop* value) : data_(value) {}
  Value(const Macro* value) : data_(value) {}
  Value(Function value) : data_(value) {}

  template <class T>
  bool is() const {
    return std::holds_alternative<T>(data_);
  }
  template <class T>
  const T& get() const {
    return std::get<T>(data_);
  }

  bool is_defined() const { return !is<Undefined>(); }
  bool is_integer() const { return is<int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>() || is<Huge>(); }
  bool is_string() const { return is<std::string_view>() || is<Markup>(); }
  bool is_true() const;

  // Null for a value of another type.
  List* list() const { return is<List*>() ? get<List*>() : nullptr; }
  const Dict* dict() const { return is<const Dict*>() ? get<const Dict*>() : nullptr; }

  // These throw an Error for a value of another type.
  int64_t integer() const;
  double number() const;
  std::string_view string() const;

  std::string_view type_name() const;
  void require_defined() const;
  [[noreturn]] void fail(std::string_view expected) const;

 private:
  std::variant<Undefined, None, bool, int64_t, Huge, double, std::string_view, Markup, List*, const Dict*, Namespace,
               Loop*, const Macro*, Function>
      data_;
};

using Values = std::pmr::vector<Value>;

// Evenly spaced items of an array, so that a slice copies nothing. Without an array, the positions are the items.
struct List {
  // A generator is always true, and is used up by reading it.
  enum class Kind { kList, kTuple, kRange, kKeys, kValues, kItems, kGenerator };

  Kind kind = Kind::kList;
  const Value* array = nullptr;
  int64_t size = 0;
  int64_t first = 0;
  int64_t stride = 1;

  Value operator[](int64_t index) const { return array ? array[first + index * stride] : first + index * stride; }
  bool is_sequence() const { return kind <= Kind::kRange; }
};

// Keeps its keys in the order of insertion. A key is a string, a number or none.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  explicit Dict(Context& context) : context_(&context), entries_(&context), index_(&context) {}

  const Value* find(const Value& key) const;
  void set(const Value& key, const Value& value);
  std::span<const Entry> entries() const { return entries_; }

 private:
  struct KeyOrder {
    bool operator()(const Value& a, const Value& b) const;
  };

  Context* context_;
  std::pmr::vector<Entry> entries_;
  std::pmr::map<Value, size_t, KeyOrder> index_;
};

Value make_list(Context& context, std::span<const Value> items, List::Kind kind = List::Kind::kList);
inline Dict* make_dict(Context& context) { return context.make<Dict>(context); }

// Every string in it counts as untrusted, keys too.
Value from_json(Context& context, const Json& json, int depth = 0);

// What a `for` loop over the value visits.
List elements(Context& context, const Value& value);

// A dict's keys, values or items, as `kind` says.
Value view_of(Context& context, const Dict& dict, List::Kind kind);

bool equal(Context& context, const Value& a, const Value& b, int depth = 0);
std::partial_ordering compare(Context& context, const Value& a, const Value& b, int depth = 0);

}  // namespace pagoda::jinja
