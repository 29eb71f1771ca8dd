#include "formats/config.h"

#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/diagnose.h"
#include "formats/model_files.h"

namespace pagoda {
namespace {

bool is_within(const Json& value, double low, double high) {
  return value.is_number() && value.get<double>() >= low && value.get<double>() <= high;
}

// Some configs write a count as 131072.0.
bool is_whole_within(const Json& value, int low, int high) {
  return is_within(value, low, high) && std::trunc(value.get<double>()) == value.get<double>();
}

std::string describe(const Json* value) {
  if (!value) return "missing";
  if (value->is_string()) return excerpt(value->get<std::string>());
  if (value->is_structured()) return value->is_array() ? "a list" : "an object";
  return value->is_number_float() ? fmt::format("{:g}", value->get<double>()) : value->dump();
}

}  // namespace

Config::Config(std::string file, std::string prefix, Json values)
    : file_(std::move(file)), prefix_(std::move(prefix)), values_(std::make_shared<const Json>(std::move(values))) {}

Config Config::of_json(const ModelFiles& files, std::string_view name) {
  return {files.path_of(name).string(), "", files.read_json(name)};
}

Config Config::of_gguf(const ModelFiles& files, std::string_view prefix) {
  Json::object_t values;
  for (const auto& [key, value] : files.gguf()->values()) {
    if (!key.starts_with(prefix)) continue;
    // Appending skips the search for an equal key, of which there is none.
    values.emplace_back(key.substr(prefix.size()), std::visit([](const auto& held) { return Json(held); }, value));
  }
  return {files.path().string(), std::string(prefix), std::move(values)};
}

const Json* Config::find(std::string_view key) const {
  const auto entry = values_->find(key);
  return entry == values_->end() || entry->is_null() ? nullptr : &*entry;
}

std::vector<Json> Config::items(std::string_view key) const {
  const Json* value = find(key);
  if (!value) return {};
  return value->is_array() ? value->get<std::vector<Json>>() : std::vector<Json>(1, *value);
}

Config Config::with_defaults(std::string_view defaults) const {
  Json values = *values_;
  const Json usual = Json::parse(defaults);
  for (const auto& [key, value] : usual.items()) {
    if (!values.contains(key)) values[key] = value;
  }
  return {file_, prefix_, std::move(values)};
}

bool Config::empty() const { return values_->empty(); }

bool Config::has(std::string_view key) const { return find(key) != nullptr; }

bool Config::is_list(std::string_view key) const { return has(key) && find(key)->is_array(); }

Config Config::section(std::string_view key) const {
  const Json* value = find(key);
  if (value && !value->is_object()) refuse(key, "it must be an object");
  return {file_, fmt::format("{}{}.", prefix_, key), value ? *value : Json::object()};
}

int Config::integer(std::string_view key, int low, int high, std::optional<int> fallback) const {
  const Json* value = find(key);
  if (!value && fallback) return *fallback;
  if (value && is_whole_within(*value, low, high)) return value->get<int>();
  refuse(key, fmt::format("it must be a whole number from {} to {}", low, high));
}

double Config::number(std::string_view key, double low, double high, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (!value && fallback) return *fallback;
  if (value && is_within(*value, low, high)) return value->get<double>();
  refuse(key, fmt::format("it must be a number from {:g} to {:g}", low, high));
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (value && !value->is_boolean()) refuse(key, "it must be true or false");
  return value ? value->get<bool>() : fallback;
}

std::string Config::text(std::string_view key, std::optional<std::string_view> fallback) const {
  const Json* value = find(key);
  if (!value && fallback) return std::string(*fallback);
  if (value && value->is_string()) return value->get<std::string>();
  refuse(key, "it must be a string");
}

std::vector<int> Config::integers(std::string_view key) const {
  std::vector<int> values;
  for (const Json& item : items(key)) {
    if (!is_whole_within(item, INT_MIN, INT_MAX)) refuse(key, "it must be a whole number or a list of them");
    values.push_back(item.get<int>());
  }
  return values;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  std::vector<std::string> values;
  for (const Json& item : items(key)) {
    if (!item.is_string()) refuse(key, "it must be a list of strings");
    values.push_back(item.get<std::string>());
  }
  return values;
}

void Config::expect(std::string_view key, double value, std::string_view reason) const {
  const Json* found = find(key);
  if (!found) return;
  const bool equal = found->is_boolean() ? found->get<bool>() == (value != 0) : is_within(*found, value, value);
  if (!equal) refuse(key, reason);
}

void Config::refuse(std::string_view key, std::string_view reason) const {
  throw Error("{}: {}{} is {}; {}", file_, prefix_, key, describe(find(key)), reason);
}

}  // namespace pagoda
