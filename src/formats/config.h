// A model's settings, from a JSON file or from GGUF metadata, read with their types and ranges checked.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace pagoda {

class ModelFiles;

// A null counts as absent. A key that is absent gives the fallback, or an Error if there is none. Errors name the
// file, the key and the value.
class Config {
 public:
  // `prefix` goes before every key in messages.
  Config(std::string file, std::string prefix, Json values);

  // Empty if the folder has no such file.
  static Config of_json(const ModelFiles& files, std::string_view name);

  // The keys that start with `prefix`, known by the rest of their names.
  static Config of_gguf(const ModelFiles& files, std::string_view prefix);

  // With the keys of the JSON object `defaults` that it lacks. A null stays.
  Config with_defaults(std::string_view defaults) const;

  bool empty() const;
  bool has(std::string_view key) const;
  bool is_list(std::string_view key) const;

  Config section(std::string_view key) const;  // empty if absent
  int integer(std::string_view key, int low, int high, std::optional<int> fallback = {}) const;
  double number(std::string_view key, double low, double high, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;

  // A single value counts as a list of one, and an absent key as an empty list.
  std::vector<int> integers(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;

  // Refuses the key with `reason` unless it is absent or equals `value`. False and true are 0 and 1.
  void expect(std::string_view key, double value, std::string_view reason) const;

  // Throws "file: key is value; reason".
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;

 private:
  const Json* find(std::string_view key) const;
  std::vector<Json> items(std::string_view key) const;

  std::string file_;
  std::string prefix_;
  std::shared_ptr<const Json> values_;
};

}  // namespace pagoda
