#include "formats/safetensors.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "base/units.h"
#include "formats/diagnose.h"
#include "formats/json_file.h"

namespace pagoda {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);

std::string_view header_of(const MappedFile& file) {
  const std::string_view content = file.text();
  refuse_placeholder(file.path(), content);
  if (content.size() > kLengthBytes) {
    if (content[kLengthBytes] != '{') throw Error("{}: not a safetensors file", file.path().string());
    uint64_t length = 0;
    std::memcpy(&length, content.data(), kLengthBytes);
    if (length <= content.size() - kLengthBytes) return content.substr(kLengthBytes, length);
  }
  throw Error("{}: the file is cut off inside its header, after {} bytes; download it again", file.path().string(),
              format_count(content.size()));
}

std::optional<std::vector<uint64_t>> counts_at(const nlohmann::json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  if (!std::all_of(list->begin(), list->end(), [](const auto& item) { return item.is_number_unsigned(); })) {
    return std::nullopt;
  }
  return list->get<std::vector<uint64_t>>();
}

// GPTQ and AWQ pack into `qweight`, compressed-tensors into `weight_packed`; others keep the name and change the type.
bool is_quantised(std::string_view name, std::string_view type) {
  const bool is_integer = type.starts_with('I') || type.starts_with('U');
  return type.starts_with("F8") || (is_integer && name.find("weight") != name.npos);
}

void add_tensor(const MappedFile& file, uint64_t data_start, const std::string& name, const nlohmann::json& entry,
                TensorIndex& index) {
  const auto damaged = [&] {
    return Error("{}: the header's entry for {} is damaged; download the file again", file.path().string(),
                 excerpt(name));
  };
  const auto shape = counts_at(entry, "shape");
  const auto offsets = counts_at(entry, "data_offsets");
  const auto dtype = entry.find("dtype");
  if (!shape || !offsets || offsets->size() != 2 || dtype == entry.end() || !dtype->is_string()) throw damaged();

  const auto type_name = dtype->get<std::string>();
  if (is_quantised(name, type_name)) {
    refuse_quantised(file.path(), fmt::format("the tensor {} has type {}", excerpt(name), excerpt(type_name)));
  }
  const auto* type = std::ranges::find(kDTypes, type_name, &DTypeInfo::name);
  if (type == kDTypes.end() || type->block_values > 1) {
    index.unreadable.emplace(name, type_name);
    return;
  }
  const TensorView& view = index.add(file, data_start, {name, type->type, *shape, offsets->front()});
  if (offsets->front() + view.size_bytes() != offsets->back()) throw damaged();
}

}  // namespace

void read_safetensors(const MappedFile& file, TensorIndex& index) {
  const std::string_view header = header_of(file);
  const nlohmann::json entries = parse_json_object(header, file.path().string());
  for (const auto& [name, entry] : entries.items()) {
    if (name != "__metadata__") add_tensor(file, kLengthBytes + header.size(), name, entry, index);
  }
}

std::set<std::string> read_shard_names(const std::filesystem::path& index_file) {
  nlohmann::json index = read_json_object(index_file);
  const nlohmann::json& weight_map = index["weight_map"];
  if (!weight_map.is_object() || weight_map.empty()) {
    throw Error("{}: weight_map is missing or empty; download the file again", index_file.string());
  }
  std::set<std::string> names;
  for (const nlohmann::json& shard : weight_map) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : shard.dump();
    if (!shard.is_string() || !is_inner_path(name)) {
      throw Error("{}: the shard {} is not a file inside the model's folder", index_file.string(), excerpt(name));
    }
    names.insert(name);
  }
  return names;
}

bool is_inner_path(std::string_view name) {
  const std::filesystem::path path(name);
  return !name.empty() && path.is_relative() &&
         std::ranges::none_of(name, [](unsigned char c) { return c < ' ' || c == 0x7F; }) &&
         std::none_of(path.begin(), path.end(), [](const auto& part) { return part == ".." || part == "."; });
}

void refuse_quantised(const std::filesystem::path& file, std::string_view sign) {
  throw Error("{}: quantised safetensors are not supported ({}); use the BF16, F16 or F32 model, or a GGUF file",
              file.string(), sign);
}

}  // namespace pagoda
