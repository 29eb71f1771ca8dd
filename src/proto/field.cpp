#include "proto/field.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "proto/api_error.h"
#include "proto/json_text.h"

namespace pagoda {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();

bool is_number_in(const Json& value, double min, double max) {
  return value.is_number() && value.get<double>() >= min && value.get<double>() <= max;
}

// 100.0 counts: some languages have one type for all numbers.
bool is_integer_in(const Json& value, int min, int max) {
  return is_number_in(value, min, max) && std::trunc(value.get<double>()) == value.get<double>();
}

}  // namespace

Field::Field(const Json* value, std::string name)
    : value_(value && !value->is_null() ? value : nullptr), name_(std::move(name)) {}

Field Field::member(std::string_view key, const Json* value) const {
  return {value, name_.empty() ? abridge(key) : name_ + '.' + abridge(key)};
}

Field Field::item(size_t index) const { return {&json()[index], fmt::format("{}[{}]", name_, index)}; }

Field Field::operator[](std::string_view key) const {
  if (!value_) return member(key, nullptr);
  if (!value_->is_object()) must_be("an object");
  const auto found = value_->find(key);
  return member(key, found == value_->end() ? nullptr : &*found);
}

Field Field::either(std::string_view key, std::string_view other_key) const {
  return (*this)[(*this)[key] ? key : other_key];
}

bool Field::is_text() const { return value_ && value_->is_string(); }

bool Field::is_list() const { return value_ && value_->is_array(); }

std::vector<std::pair<std::string_view, Field>> Field::members() const {
  if (!value_) return {};
  if (!value_->is_object()) must_be("an object");
  std::vector<std::pair<std::string_view, Field>> members;
  members.reserve(value_->size());
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    members.emplace_back(key, member(key, &value));
  }
  return members;
}

std::vector<Field> Field::items(size_t limit) const {
  if (!value_) return {};
  if (!value_->is_array()) must_be("a list");
  if (value_->size() > limit) must_be(fmt::format("a list of at most {} items", limit));
  std::vector<Field> items;
  items.reserve(value_->size());
  for (size_t i = 0; i < value_->size(); ++i) items.push_back(item(i));
  return items;
}

const std::string& Field::text() const {
  if (!value_ || !value_->is_string()) must_be("a string");
  return value_->get_ref<const std::string&>();
}

std::string_view Field::one_of(std::initializer_list<std::string_view> words) const {
  const auto* word = value_ ? std::ranges::find(words, text()) : words.begin();
  if (word == words.end()) unsupported(fmt::format("it takes `{}`", fmt::join(words, "`, `")));
  return *word;
}

std::string Field::text_or(std::string_view fallback) const { return value_ ? text() : std::string(fallback); }

bool Field::flag_or(bool fallback) const {
  if (!value_) return fallback;
  if (!value_->is_boolean()) must_be("true or false");
  return value_->get<bool>();
}

std::optional<int> Field::integer(int min, int max) const {
  if (!value_) return std::nullopt;
  if (!is_integer_in(*value_, min, max)) must_be(fmt::format("an integer from {} to {}", min, max));
  return value_->get<int>();
}

std::optional<float> Field::number(double min, double max) const {
  if (!value_) return std::nullopt;
  if (!is_number_in(*value_, min, max)) must_be(fmt::format("a number from {} to {}", min, max));
  return value_->get<float>();
}

std::vector<TokenId> Field::token_ids() const {
  if (!value_) return {};
  if (!value_->is_array()) must_be("a list of token ids");
  std::vector<TokenId> ids;
  ids.reserve(value_->size());
  for (const Json& id : *value_) {
    if (!is_integer_in(id, 0, kMaxInt)) item(ids.size()).must_be("a token id");
    ids.push_back(id.get<TokenId>());
  }
  return ids;
}

std::string Field::describe() const {
  if (!value_) return "missing or null";
  if (value_->is_array()) return fmt::format("a list of {}", value_->size());
  if (value_->is_object()) return "an object";
  return value_->is_string() ? json_string(abridge(text())) : value_->dump();
}

void Field::must_be(std::string_view wanted) const {
  throw ApiError({.code = "invalid_value", .param = name_}, "{} must be {}, but is {}.",
                 name_.empty() ? "The body" : '`' + name_ + '`', wanted, describe());
}

void Field::unsupported(std::string_view fix) const {
  throw ApiError({.code = "unsupported_value", .param = name_}, "`{}` is {}, which this server does not support; {}.",
                 name_, describe(), fix);
}

}  // namespace pagoda
