#include "formats/gguf.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/units.h"
#include "formats/diagnose.h"

namespace pagoda {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are little-endian and read in place");

constexpr uint64_t kMaxEntries = 1 << 20;     // keys, and tensors
constexpr uint64_t kMaxListValues = 1 << 24;  // in all lists together
constexpr uint32_t kMaxDimensions = 4;
constexpr int64_t kDefaultAlignment = 32;

enum class ValueType : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kList, kU64, kI64, kF64 };

// By ggml's number for the type. The gaps are types that were withdrawn.
constexpr auto kTensorTypeNames = std::to_array<std::string_view>(
    {"F32",   "F16",    "Q4_0",  "Q4_1", "",     "",        "Q5_0",   "Q5_1",    "Q8_0",  "Q8_1",   "Q2_K",
     "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K", "Q8_K", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S",
     "IQ2_S", "IQ4_XS", "I8",    "I16",  "I32",  "I64",     "F64",    "IQ1_M",   "BF16",  "",       "",
     "",      "TQ1_0",  "TQ2_0", "",     "",     "",        "MXFP4",  "NVFP4",   "Q1_0"});

class HeaderReader {
 public:
  explicit HeaderReader(const MappedFile& file) : file_(file), name_(file.path().string()), rest_(file.text()) {}

  GgufMetadata read(TensorIndex& index) {
    read_magic();
    const uint64_t tensor_count = read_count("tensors", kMaxEntries);
    GgufMetadata metadata(name_, read_values(read_count("keys", kMaxEntries)));
    if (const auto parts = metadata.get_or<int64_t>("split.count", 1); parts > 1) {
      throw Error(
          "{}: this is one of {} parts, and split files are not supported; join them with "
          "`llama-gguf-split --merge`",
          name_, parts);
    }
    const auto alignment = metadata.get_or<int64_t>("general.alignment", kDefaultAlignment);
    if (alignment <= 0 || alignment > UINT32_MAX) throw damaged(fmt::format("general.alignment is {}", alignment));
    read_tensors(tensor_count, alignment, index);
    return metadata;
  }

 private:
  Error damaged(std::string_view what) const {
    return Error("{}: the header is damaged ({}); download the file again", name_, what);
  }

  [[noreturn]] void fail_cut_off() const {
    throw Error("{}: the file is cut off inside its header, after {} bytes; download it again", name_,
                format_count(file_.bytes().size()));
  }

  std::string_view take(uint64_t bytes) {
    if (bytes > rest_.size()) fail_cut_off();
    const std::string_view taken(rest_.data(), bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  template <class T>
  T next() {
    if constexpr (std::is_same_v<T, std::string_view>) {
      return take(next<uint64_t>());
    } else {
      T value;
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
      return value;
    }
  }

  // Whatever is counted takes at least a byte, so nothing is allocated that the file could not fill.
  uint64_t read_count(std::string_view what, uint64_t limit) {
    const auto count = next<uint64_t>();
    if (count > limit) throw damaged(fmt::format("{} {} are over the limit of {}", count, what, limit));
    if (count > rest_.size()) fail_cut_off();
    return count;
  }

  void read_magic() {
    if (!rest_.starts_with("GGUF")) {
      refuse_placeholder(file_.path(), rest_);
      throw Error("{}: not a GGUF file; give a GGUF file, or the folder that holds config.json and the safetensors",
                  name_);
    }
    take(4);
    const auto version = next<uint32_t>();
    if (version == 2 || version == 3) return;
    if (version == 3U << 24) throw Error("{}: the file is big-endian; use a little-endian one", name_);
    throw Error("{}: GGUF version {} is not supported; versions 2 and 3 are", name_, version);
  }

  template <class Stored, class Wide>
  GgufMetadata::Value read_as(bool is_list) {
    if (!is_list) return static_cast<Wide>(next<Stored>());
    std::vector<Wide> values(read_count("list values", list_budget_));
    list_budget_ -= values.size();
    for (Wide& value : values) value = static_cast<Wide>(next<Stored>());
    return values;
  }

  GgufMetadata::Value read_value(std::string_view key) {
    auto type = next<ValueType>();
    const bool is_list = type == ValueType::kList;
    if (is_list) type = next<ValueType>();
    // clang-format off
    switch (type) {
      case ValueType::kBool:
      case ValueType::kU8: return read_as<uint8_t, int64_t>(is_list);
      case ValueType::kI8: return read_as<int8_t, int64_t>(is_list);
      case ValueType::kU16: return read_as<uint16_t, int64_t>(is_list);
      case ValueType::kI16: return read_as<int16_t, int64_t>(is_list);
      case ValueType::kU32: return read_as<uint32_t, int64_t>(is_list);
      case ValueType::kI32: return read_as<int32_t, int64_t>(is_list);
      case ValueType::kU64:
      case ValueType::kI64: return read_as<int64_t, int64_t>(is_list);
      case ValueType::kF32: return read_as<float, double>(is_list);
      case ValueType::kF64: return read_as<double, double>(is_list);
      case ValueType::kString: return read_as<std::string_view, std::string_view>(is_list);
      case ValueType::kList: throw Error("{}: the key {} holds nested lists, which are not supported", name_, excerpt(key));
    }
    // clang-format on
    throw damaged(fmt::format("the key {} has the unknown type {}", excerpt(key), static_cast<uint32_t>(type)));
  }

  GgufMetadata::Values read_values(uint64_t count) {
    GgufMetadata::Values values;
    for (uint64_t i = 0; i < count; ++i) {
      const auto key = next<std::string_view>();
      const bool is_new = values.emplace(key, read_value(key)).second;
      if (!is_new) throw damaged(fmt::format("the key {} appears twice", excerpt(key)));
    }
    return values;
  }

  DType read_tensor_type(std::string_view tensor) {
    const auto number = next<uint32_t>();
    const std::string_view name = number < kTensorTypeNames.size() ? kTensorTypeNames[number] : "";
    if (const auto* known = std::ranges::find(kDTypes, name, &DTypeInfo::name); known != kDTypes.end()) {
      return known->type;
    }
    std::string supported;
    for (const DTypeInfo& type : kDTypes) supported += fmt::format("{}{}", supported.empty() ? "" : ", ", type.name);
    throw Error("{}: the tensor {} has type {}, which is not supported; use a file made of {}", name_, excerpt(tensor),
                name.empty() ? std::to_string(number) : std::string(name), supported);
  }

  TensorEntry read_tensor(std::vector<uint64_t>& shape) {
    const auto name = next<std::string_view>();
    const auto dimensions = next<uint32_t>();
    if (dimensions > kMaxDimensions) {
      throw damaged(fmt::format("the tensor {} has {} dimensions", excerpt(name), dimensions));
    }
    for (uint32_t i = 0; i < dimensions; ++i) shape.insert(shape.begin(), next<uint64_t>());  // stored innermost first
    return {.name = name, .type = read_tensor_type(name), .shape = shape, .offset = next<uint64_t>()};
  }

  void read_tensors(uint64_t count, uint64_t alignment, TensorIndex& index) {
    std::vector<std::vector<uint64_t>> shapes(count);
    std::vector<TensorEntry> entries;
    entries.reserve(count);
    for (auto& shape : shapes) entries.push_back(read_tensor(shape));
    const uint64_t data_start = round_up<uint64_t>(file_.bytes().size() - rest_.size(), alignment);
    for (const TensorEntry& entry : entries) index.add(file_, data_start, entry);
  }

  const MappedFile& file_;
  std::string name_;
  std::string_view rest_;
  uint64_t list_budget_ = kMaxListValues;
};

}  // namespace

GgufMetadata read_gguf(const MappedFile& file, TensorIndex& index) { return HeaderReader(file).read(index); }

}  // namespace pagoda
