#include "proto/json_body.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "proto/api_error.h"
#include "proto/limits.h"

namespace pagoda {
namespace {

Fault invalid_json() { return {.code = "invalid_json"}; }

// The library's own builder searches an object for each new key, and copies all its values whenever it grows. This
// one collects the members and makes each object once.
class TreeBuilder {
 public:
  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) { return false; }  // JSON text has none

  bool start_array(size_t /*size*/) { return open(); }
  bool end_array() { return add(close().values); }

  bool start_object(size_t /*size*/) { return open(); }

  bool key(std::string& name) {
    std::vector<std::string>& keys = levels_.back().keys;
    if (keys.size() == kMaxJsonObjectKeys) {
      throw ApiError(invalid_json(), "An object in the body has more than {} keys, which is the limit.",
                     kMaxJsonObjectKeys);
    }
    keys.push_back(std::move(name));
    return true;
  }

  bool end_object() {
    Level level = close();
    refuse_repeats(level.keys);
    Json::object_t object;
    object.reserve(level.keys.size());
    for (size_t i = 0; i < level.keys.size(); ++i) {
      object.emplace_back(std::move(level.keys[i]), std::move(level.values[i]));
    }
    return add(std::move(object));
  }

  static bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    constexpr size_t kMaxReasonBytes = 200;
    std::string_view reason = error.what();  // "[json.exception.NAME] REASON; last read: TOKEN"
    reason = reason.substr(reason.find(' ') + 1, kMaxReasonBytes);
    throw ApiError(invalid_json(), "The body is not valid JSON: {}.", reason.substr(0, reason.find("; last read")));
  }

  Json take() { return std::move(levels_.front().values.front()); }

 private:
  // An array or object that has not ended yet.
  struct Level {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    if (++value_count_ > kMaxJsonValues) {
      throw ApiError(invalid_json(), "The body has more than {} JSON values, which is the limit.", kMaxJsonValues);
    }
    levels_.back().values.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (levels_.size() > kMaxJsonDepth) {
      throw ApiError(invalid_json(), "The body is nested more than {} levels deep, which is the limit.", kMaxJsonDepth);
    }
    levels_.emplace_back();
    return true;
  }

  Level close() {
    Level level = std::move(levels_.back());
    levels_.pop_back();
    return level;
  }

  static void refuse_repeats(const std::vector<std::string>& keys) {
    std::vector<std::string_view> sorted(keys.begin(), keys.end());
    std::ranges::sort(sorted);
    if (const auto repeat = std::ranges::adjacent_find(sorted); repeat != sorted.end()) {
      throw ApiError(invalid_json(), "An object in the body has the key '{}' twice; send it once.", abridge(*repeat));
    }
  }

  std::vector<Level> levels_{1};  // the first receives the document
  size_t value_count_ = 0;
};

}  // namespace

Json parse_json_body(std::string_view text) {
  TreeBuilder builder;
  Json::sax_parse(text, &builder);
  return builder.take();
}

}  // namespace pagoda
