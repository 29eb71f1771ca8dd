// The filters, tests, methods and functions that a template can call.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "base/error.h"
#include "text/jinja/value.h"

namespace pagoda::jinja {

struct Keyword {
  std::string_view name;
  Value value;
};

struct Arguments {
  std::span<const Value> positional;
  std::span<const Keyword> keywords;
};

struct Call;

struct Builtin {
  std::string_view name;
  Value (*run)(const Call&);
  std::array<std::string_view, 4> parameters;  // {"*"} takes any arguments
};

struct Call {
  Context& context;
  const Builtin& builtin;
  Value subject;  // what is filtered or tested, or whose method this is
  Arguments arguments;

  // The argument for one of the builtin's parameters, whether it was given by position or by name.
  Value required(size_t index) const;
  Value optional(size_t index, const Value& fallback = None{}) const;

  // The keyword arguments, added to `dict`.
  Dict* add_keywords(Dict* dict) const;

  // `str(subject)`.
  std::string_view text() const;

  // `result` as a string, which is markup if the subject is.
  Value like_subject(std::string_view result) const;
};

// What `raise_exception` throws.
class Refusal : public Error {
 public:
  using Error::Error;
};

// These throw an Error for a name that is not supported.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);
void check_method_name(std::string_view name);
void check_keyword(const Builtin& builtin, std::string_view name);

// These return null.
const Builtin* find_function(std::string_view name);
const Builtin* find_method(const Value& subject, std::string_view name);

// Whether Python has a method of this name that changes a list or dict. The sandbox refuses to call those.
bool is_mutating_method(std::string_view name);

Value invoke(Context& context, const Builtin& builtin, const Value& subject, const Arguments& arguments);

// The tables, each in the file of its name.
std::span<const Builtin> functions();
std::span<const Builtin> list_filters();
std::span<const Builtin> value_filters();
std::span<const Builtin> string_methods();
std::span<const Builtin> tests();

}  // namespace pagoda::jinja
