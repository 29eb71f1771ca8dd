// The keys and values in a GGUF file's header.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"

namespace pagoda {

// Numbers are widened and booleans are integers. Strings point into the mapped file.
class GgufMetadata {
 public:
  using Integers = std::vector<int64_t>;
  using Reals = std::vector<double>;
  using Strings = std::vector<std::string_view>;
  using Value = std::variant<int64_t, double, std::string_view, Integers, Reals, Strings>;
  using Values = std::map<std::string_view, Value, std::less<>>;

  GgufMetadata(std::string file, Values values) : file_(std::move(file)), values_(std::move(values)) {}

  const Values& values() const { return values_; }

  // Null if the key is absent; an Error if it holds another type.
  template <class T>
  const T* find(std::string_view key) const {
    const auto entry = values_.find(key);
    if (entry == values_.end()) return nullptr;
    if (const T* value = std::get_if<T>(&entry->second)) return value;
    throw Error("{}: the key {} has the wrong type", file_, key);
  }

  template <class T>
  const T& get(std::string_view key) const {
    if (const T* value = find<T>(key)) return *value;
    throw Error("{}: the key {} is missing", file_, key);
  }

  template <class T>
  T get_or(std::string_view key, T fallback) const {
    const T* value = find<T>(key);
    return value ? *value : fallback;
  }

 private:
  std::string file_;
  Values values_;
};

}  // namespace pagoda
