#include "text/bpe/tokenizer_document.h"

#include <string>
#include <vector>

#include "base/error.h"

namespace pagoda::bpe {
namespace {

using nlohmann::json;

constexpr size_t kMaxDepth = 32;

class Handler final : public json::json_sax_t {
 public:
  explicit Handler(MergeRules& rules) : rules_(rules) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool binary(json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(json::value_t::object); }
  bool start_array(size_t /*size*/) override { return open(json::value_t::array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& key) override {
    key_ = key;
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (place_ != Place::kVocabulary) return add(value);
    rules_.vocabulary.add(key_, static_cast<int64_t>(value));
    return true;
  }

  bool string(std::string& value) override {
    if (place_ != Place::kMerges && place_ != Place::kPair) return add(value);
    if (value.size() > kMaxTokenBytes + 1) throw Error("merge {} is longer than a token may be", is_pair_.size());
    if (place_ == Place::kMerges) is_pair_.push_back(false);
    merge_parts_.set(merge_parts_.size(), value);
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const json::exception& /*error*/) override {
    throw Error("the JSON is broken or cut off at byte {}; download the file again", position);
  }

  // The merges wait until here, since they may come before the vocabulary.
  json finish() && {
    int part = 0;
    for (const bool is_pair : is_pair_) {
      if (is_pair) {
        rules_.add_merge(merge_parts_[part], merge_parts_[part + 1]);
      } else {
        rules_.add_merge(merge_parts_[part]);
      }
      part += is_pair ? 2 : 1;
    }
    return std::move(root_);
  }

 private:
  enum class Place { kTree, kVocabulary, kMerges, kPair };

  json& insert(json value) {
    if (place_ == Place::kVocabulary) throw Error("model.vocab must map each token to an id from 0 up");
    if (place_ != Place::kTree) throw bad_merge();
    if (open_.empty()) return root_ = std::move(value);
    json& parent = *open_.back();
    return parent.is_object() ? parent[key_] = std::move(value) : parent.emplace_back(std::move(value));
  }

  bool add(json value) {
    insert(std::move(value));
    return true;
  }

  bool open(json::value_t type) {
    const bool is_array = type == json::value_t::array;
    if (place_ == Place::kMerges && is_array) {
      place_ = Place::kPair;
      pair_start_ = merge_parts_.size();
      return true;
    }
    if (open_.size() == kMaxDepth) throw Error("the JSON is nested more than {} deep", kMaxDepth);
    if (open_.size() == 1) in_model_ = key_ == "model" && !is_array;
    open_.push_back(&insert(type));
    if (open_.size() == 3 && in_model_) {
      if (key_ == "vocab" && !is_array) place_ = Place::kVocabulary;
      if (key_ == "merges" && is_array) place_ = Place::kMerges;
    }
    return true;
  }

  bool close() {
    if (place_ == Place::kPair) {
      if (merge_parts_.size() != pair_start_ + 2) throw bad_merge();
      is_pair_.push_back(true);
      place_ = Place::kMerges;
    } else {
      open_.pop_back();
      place_ = Place::kTree;
    }
    return true;
  }

  Error bad_merge() const { return Error("merge {} is neither a string nor a pair of strings", is_pair_.size()); }

  MergeRules& rules_;
  json root_;
  std::vector<json*> open_;  // the containers around this point, outermost first
  std::string key_;
  bool in_model_ = false;
  Place place_ = Place::kTree;
  StringTable merge_parts_;    // one for a merge that is a line, two for a pair
  std::vector<bool> is_pair_;  // by merge
  int pair_start_ = 0;
};

}  // namespace

json parse_tokenizer_document(std::string_view text, MergeRules& rules) {
  Handler handler(rules);
  json::sax_parse(text, &handler);
  return std::move(handler).finish();
}

}  // namespace pagoda::bpe
