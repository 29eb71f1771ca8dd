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

std::string_view header_of(WeightsFile& file) {
  const std::string_view start = file.read(0, kLengthBytes);
  refuse_placeholder(file.path(), start);
  if (file.size_bytes() > kLengthBytes) {
    uint64_t length = 0;
    std::memcpy(&length, start.data(), kLengthBytes);
    const bool fits = length <= file.size_bytes() - kLengthBytes;
    if (fits) check_json_size(length, file.path().string());
    const std::string_view header = file.read(kLengthBytes, fits ? length : 1);
    if (!header.starts_with('{')) throw Error("{}: not a safetensors file", file.path().string());
    if (fits) return header.substr(0, length);
  }
  throw Error("{}: the file is cut off inside its header, after {} bytes; download it again", file.path().string(),
              format_count(file.size_bytes()));
}

std::optional<std::vector<uint64_t>> counts_at(const nlohmann::json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  if (!std::all_of(list->begin(), list->end(), [](const auto& item) { return item.is_number_unsigned(); })) {
    return std::nullopt;
  }
  return list->get<std::vector<uint64_t>>();
}

void add_tensor(const WeightsFile& file, uint64_t data_start, const std::string& name, const nlohmann::json& entry,
                TensorIndex& index) {
  auto shape = counts_at(entry, "shape");
  const auto offsets = counts_at(entry, "data_offsets");
  const auto dtype = entry.find("dtype");
  if (!shape || !offsets || offsets->size() != 2 || dtype == entry.end() || !dtype->is_string()) {
    throw Error("{}: the header's entry for {} is damaged; download the file again", file.path().string(),
                excerpt(name));
  }
  index.add(file, data_start, offsets->front(), name,
            {dtype->get<std::string>(), std::move(*shape), offsets->back() - offsets->front()});
}

}  // namespace

void read_safetensors(WeightsFile& file, TensorIndex& index) {
  const std::string_view header = header_of(file);
  const nlohmann::json entries = parse_json_object(header, file.path().string());
  for (const auto& [name, entry] : entries.items()) {
    if (name != "__metadata__") add_tensor(file, kLengthBytes + header.size(), name, entry, index);
  }
}

std::set<std::string> read_shard_names(const Folder& folder) {
  const std::filesystem::path index_file = folder.path() / kShardIndexFile;
  nlohmann::json index = parse_json_object(folder.read_text(kShardIndexFile), index_file.string());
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

// GPTQ and AWQ pack into `qweight`, compressed-tensors into `weight_packed`; others keep the name and change the type.
bool is_foreign_quantisation(std::string_view name, const TensorHeader& tensor) {
  const bool is_integer = tensor.type.starts_with('I') || tensor.type.starts_with('U');
  return tensor.type.starts_with("F8") || (is_integer && name.find("weight") != name.npos);
}

}  // namespace pagoda
