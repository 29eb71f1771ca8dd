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

// The least that an entry of the header takes.
constexpr uint64_t kPreambleBytes = 24;
constexpr uint64_t kLeastKeyBytes = 13;
constexpr uint64_t kLeastTensorBytes = 24;

struct TensorType {
  uint32_t number;
  std::string_view name;
  int block_values;
  int block_bytes;
};

// All of ggml's, so that a file which we cannot serve can still be described.
// clang-format off
constexpr auto kTensorTypes = std::to_array<TensorType>({
    {0, "F32", 1, 4},          {1, "F16", 1, 2},        {2, "Q4_0", 32, 18},      {3, "Q4_1", 32, 20},
    {6, "Q5_0", 32, 22},       {7, "Q5_1", 32, 24},     {8, "Q8_0", 32, 34},      {9, "Q8_1", 32, 36},
    {10, "Q2_K", 256, 84},     {11, "Q3_K", 256, 110},  {12, "Q4_K", 256, 144},   {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},    {15, "Q8_K", 256, 292},  {16, "IQ2_XXS", 256, 66}, {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98},  {19, "IQ1_S", 256, 50},  {20, "IQ4_NL", 32, 18},   {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},    {23, "IQ4_XS", 256, 136}, {24, "I8", 1, 1},        {25, "I16", 1, 2},
    {26, "I32", 1, 4},         {27, "I64", 1, 8},       {28, "F64", 1, 8},        {29, "IQ1_M", 256, 56},
    {30, "BF16", 1, 2},        {34, "TQ1_0", 256, 54},  {35, "TQ2_0", 256, 66},   {39, "MXFP4", 32, 17},
    {40, "NVFP4", 64, 36},     {41, "Q1_0", 128, 18},   {42, "Q2_0", 64, 18},
});
// clang-format on

struct TensorEntry {
  std::string_view name;
  TensorHeader header;
  uint64_t offset = 0;
};

class HeaderReader {
 public:
  explicit HeaderReader(WeightsFile& file)
      : file_(file), name_(file.path().string()), rest_(file.read(0, kPreambleBytes)) {}

  GgufMetadata read(TensorIndex& index) {
    read_magic();
    const uint64_t tensor_count = read_count("tensors", kMaxEntries);
    const uint64_t key_count = read_count("keys", kMaxEntries);
    ahead_bytes_ = key_count * kLeastKeyBytes + tensor_count * kLeastTensorBytes;
    GgufMetadata metadata(name_, read_values(key_count));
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
                format_count(file_.size_bytes()));
  }

  std::string_view take(uint64_t bytes) {
    if (bytes > file_.size_bytes() - position_) fail_cut_off();
    if (bytes > rest_.size()) rest_ = file_.read(position_, bytes + ahead_bytes_);
    position_ += bytes;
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
    if (count > file_.size_bytes() - position_) fail_cut_off();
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
    constexpr uint64_t kLeastBytes = std::min(sizeof(Stored), sizeof(uint64_t));  // a string's length
    ahead_bytes_ += values.size() * kLeastBytes;
    for (Wide& value : values) {
      ahead_bytes_ -= kLeastBytes;
      value = static_cast<Wide>(next<Stored>());
    }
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
      ahead_bytes_ -= kLeastKeyBytes;
      const auto key = next<std::string_view>();
      const bool is_new = values.emplace(key, read_value(key)).second;
      if (!is_new) throw damaged(fmt::format("the key {} appears twice", excerpt(key)));
    }
    return values;
  }

  // A type that ggml has added since is known by its number, and its size is not.
  void read_tensor_type(TensorHeader& header) {
    const auto number = next<uint32_t>();
    const auto* type = std::ranges::find(kTensorTypes, number, &TensorType::number);
    header.type = type == kTensorTypes.end() ? std::to_string(number) : std::string(type->name);
    if (type != kTensorTypes.end()) header.size_bytes = header.count_values() / type->block_values * type->block_bytes;
  }

  TensorEntry read_tensor() {
    ahead_bytes_ -= kLeastTensorBytes;
    const auto name = next<std::string_view>();
    const auto dimensions = next<uint32_t>();
    if (dimensions > kMaxDimensions) {
      throw damaged(fmt::format("the tensor {} has {} dimensions", excerpt(name), dimensions));
    }
    TensorHeader header{.shape = std::vector<uint64_t>(dimensions)};
    std::generate(header.shape.rbegin(), header.shape.rend(), [&] { return next<uint64_t>(); });  // innermost first
    read_tensor_type(header);
    return {name, std::move(header), next<uint64_t>()};
  }

  void read_tensors(uint64_t count, uint64_t alignment, TensorIndex& index) {
    std::vector<TensorEntry> entries;
    while (entries.size() < count) entries.push_back(read_tensor());
    const uint64_t data_start = round_up(position_, alignment);
    for (TensorEntry& entry : entries) index.add(file_, data_start, entry.offset, entry.name, std::move(entry.header));
  }

  WeightsFile& file_;
  std::string name_;
  uint64_t position_ = 0;
  std::string_view rest_;     // what the file has given us from there on
  uint64_t ahead_bytes_ = 0;  // the header has at least so many after the entry or list value that is being read
  uint64_t list_budget_ = kMaxListValues;
};

}  // namespace

GgufMetadata read_gguf(WeightsFile& file, TensorIndex& index) { return HeaderReader(file).read(index); }

std::vector<std::string> gguf_parts(std::string_view name) {
  constexpr std::string_view kEnding = "-#####-of-#####.gguf";
  const std::string_view stem = name.substr(0, name.size() - std::min(name.size(), kEnding.size()));
  const auto fits = [](char wanted, char c) { return wanted == '#' ? c >= '0' && c <= '9' : c == wanted; };
  const bool is_part = std::ranges::equal(kEnding, name.substr(stem.size()), fits);
  const int count = is_part ? std::stoi(std::string(name.substr(name.rfind('-') + 1))) : 0;
  if (count == 0) return {std::string(name)};
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", stem, part, count));
  return parts;
}

}  // namespace pagoda
