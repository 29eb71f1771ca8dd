// Mutates a JSON input as a tree, since most changes to its bytes would get no further than the JSON parser.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <random>

#include "base/json.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace pagoda::fuzz {
namespace {

constexpr auto kOddValues = std::to_array<const char*>({"null",
                                                        "true",
                                                        "false",
                                                        "[]",
                                                        "{}",
                                                        R"("")",
                                                        "0",
                                                        "1",
                                                        "2",
                                                        "-1",
                                                        "0.5",
                                                        "-0.0",
                                                        "255",
                                                        "65536",
                                                        "2147483647",
                                                        "2147483648",
                                                        "-2147483649",
                                                        "9223372036854775807",
                                                        "-9223372036854775808",
                                                        "18446744073709551615",
                                                        "1e-300",
                                                        "1e300"});

// Discarded unless it is JSON.
Json parse(const uint8_t* data, size_t size) { return Json::parse(data, data + size, nullptr, false); }

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  // By a walk from the root, so that a setting is as likely as a whole vocabulary.
  Json& pick(Json& root) {
    Json* node = &root;
    while (node->is_structured() && !node->empty() && below(6) > 0) node = &*any_child(*node);
    return *node;
  }

  void mutate(Json& root) {
    Json other = pick(root);
    Json& node = pick(root);
    const size_t way = &node == &root ? 3 : below(8);
    if (way == 0) {
      node = std::move(other);
    } else if (way == 1 || node.is_null() || node.is_boolean()) {
      node = odd_value();
    } else if (node.is_string()) {
      node = mutated(node.get<std::string>());
    } else if (node.is_number()) {
      node = below(2) ? odd_value() : Json(below(1U << below(12)));
    } else if (!node.empty() && below(3) == 0) {
      node.erase(any_child(node));
    } else {
      insert(node, mutated(""), below(2) ? odd_value() : std::move(other));
    }
  }

  // Copies a member or an item from somewhere in `donor` to somewhere in `root`.
  void graft(Json& root, Json& donor) {
    Json& from = pick(donor);
    Json& to = pick(root);
    if (!from.is_structured() || from.empty() || !to.is_structured()) return void(to = from);
    const auto child = any_child(from);
    insert(to, from.is_object() ? child.key() : mutated(""), *child);
  }

 private:
  Json::iterator any_child(Json& node) { return std::next(node.begin(), below(node.size())); }
  Json odd_value() { return Json::parse(kOddValues[below(kOddValues.size())]); }

  void insert(Json& parent, const std::string& key, Json value) {
    if (parent.is_object()) return void(parent[key] = std::move(value));
    parent.insert(parent.begin() + below(parent.size() + 1), std::move(value));
  }

  // From nothing, libFuzzer mostly makes a word of its dictionary.
  std::string mutated(std::string text) {
    const size_t size = below(4) == 0 ? 0 : text.size();
    text.resize(size + 48);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
    return text;
  }

  std::mt19937 random_;
};

// 0 if it does not fit.
size_t write(const Json& root, uint8_t* out, size_t max_size) {
  const std::string text = root.dump(-1, ' ', false, Json::error_handler_t::replace);
  return text.size() > max_size ? 0 : std::ranges::copy(text, out).out - out;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Mutator mutator(seed);
  if (Json root = parse(data, size); root.is_structured() && mutator.below(16) > 0) {
    mutator.mutate(root);
    if (const size_t written = write(root, data, max_size)) return written;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* donor_data,
                                            size_t donor_size, uint8_t* out, size_t max_size, unsigned seed) {
  Json root = parse(data, size);
  Json donor = parse(donor_data, donor_size);
  if (!root.is_structured() || !donor.is_structured()) return 0;
  Mutator(seed).graft(root, donor);
  return write(root, out, max_size);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace pagoda::fuzz
