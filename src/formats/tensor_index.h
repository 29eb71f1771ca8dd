// The tensors that a model's files hold, by name.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/tensor.h"

namespace pagoda {

class MappedFile;

// A tensor as a file's header describes it. Nothing here is trusted yet.
struct TensorEntry {
  std::string_view name;
  DType type = DType::kF32;
  std::span<const uint64_t> shape;  // outermost first
  uint64_t offset = 0;              // bytes after the start of the file's data
};

struct TensorIndex {
  std::map<std::string, TensorView, std::less<>> views;
  std::map<std::string, std::string, std::less<>> unreadable;  // those of a type that we lack, with the type's name

  // Throws an Error unless the tensor is new and lies inside the file.
  const TensorView& add(const MappedFile& file, uint64_t data_start, const TensorEntry& entry);
};

}  // namespace pagoda
