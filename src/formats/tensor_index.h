// The tensors that a model's files hold, by name.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace pagoda {

class WeightsFile;

// A tensor as a file's header describes it, whatever its type.
struct TensorHeader {
  std::string type;
  std::vector<uint64_t> shape;  // outermost first
  uint64_t size_bytes = 0;
  const std::byte* data = nullptr;  // null if the file is cut off before the tensor's end

  TensorView view_as(DType known_type) const;
  uint64_t count_values() const;  // stops growing beyond any plausible count
};

using TensorHeaders = std::map<std::string, TensorHeader, std::less<>>;

// The `data` of a tensor that is known only by its header. It is not to be read.
const std::byte* absent_values();

struct TensorIndex {
  TensorHeaders headers;
  std::map<std::string, TensorView, std::less<>> views;  // those that are whole, and of a type that we have
  std::string cut_off;                                   // the message for the first that is not whole

  // The tensor lies `offset` bytes after `data_start`. Throws an Error unless it is new and its header is plausible.
  void add(const WeightsFile& file, uint64_t data_start, uint64_t offset, std::string_view name, TensorHeader header);
};

}  // namespace pagoda
