// Safetensors files, and the index that lists a model's shards.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "formats/mapped_file.h"
#include "formats/tensor_index.h"

namespace pagoda {

inline constexpr std::string_view kWeightsFile = "model.safetensors";
inline constexpr std::string_view kShardIndexFile = "model.safetensors.index.json";

// Adds the file's tensors to `index`. Throws an Error for a quantised checkpoint.
void read_safetensors(const MappedFile& file, TensorIndex& index);

// The files that a shard index names. They all lie in the index's folder or below.
std::set<std::string> read_shard_names(const std::filesystem::path& index_file);

// Whether `name`, joined to a folder, stays inside it and is fit to print.
bool is_inner_path(std::string_view name);

// Throws the Error for a quantised checkpoint. `sign` is what gave it away.
[[noreturn]] void refuse_quantised(const std::filesystem::path& file, std::string_view sign);

}  // namespace pagoda
