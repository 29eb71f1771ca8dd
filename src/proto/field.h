// A place in a request's JSON, read as the type that the API wants there.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "base/json.h"

namespace pagoda {

// A null counts as absent. Another type or a value out of range is an ApiError that names the field and the value.
class Field {
 public:
  explicit Field(const Json& body) : Field(&body, "") {}

  explicit operator bool() const { return value_ != nullptr; }
  const Json& json() const { return *value_; }
  bool is_text() const;
  bool is_list() const;

  Field operator[](std::string_view key) const;
  Field either(std::string_view key, std::string_view other_key) const;  // for a thing with two names; the first wins
  std::vector<std::pair<std::string_view, Field>> members() const;
  std::vector<Field> items(size_t limit = std::numeric_limits<size_t>::max()) const;

  const std::string& text() const;                                               // must be present
  std::string_view one_of(std::initializer_list<std::string_view> words) const;  // if absent, the first
  std::string text_or(std::string_view fallback) const;
  bool flag_or(bool fallback) const;
  std::optional<int> integer(int min, int max = std::numeric_limits<int>::max()) const;
  std::optional<float> number(double min, double max) const;
  std::vector<TokenId> token_ids() const;

  // "`name` must be WANTED, but is VALUE."
  [[noreturn]] void must_be(std::string_view wanted) const;

  // "`name` is VALUE, which this server does not support; FIX."
  [[noreturn]] void unsupported(std::string_view fix) const;

 private:
  Field(const Json* value, std::string name);

  Field member(std::string_view key, const Json* value) const;
  Field item(size_t index) const;
  std::string describe() const;

  const Json* value_;
  std::string name_;  // such as "messages[2].content"
};

}  // namespace pagoda
