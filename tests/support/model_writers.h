// The bytes of small GGUF and safetensors files, right or wrong, for tests of the readers.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace pagoda::test {

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string gguf_string(std::string_view text) { return bytes_of<uint64_t>(text.size()) + std::string(text); }

class GgufWriter {
 public:
  // `type` is GGUF's number for the type of the value.
  GgufWriter& raw(std::string_view key, uint32_t type, const std::string& value) {
    ++key_count_;
    keys_ += gguf_string(key) + bytes_of(type) + value;
    return *this;
  }
  GgufWriter& integer(std::string_view key, uint32_t value) { return raw(key, 4, bytes_of(value)); }
  GgufWriter& real(std::string_view key, float value) { return raw(key, 6, bytes_of(value)); }
  GgufWriter& text(std::string_view key, std::string_view value) { return raw(key, 8, gguf_string(value)); }

  // `shape` is innermost first, and `type` is ggml's number.
  GgufWriter& tensor(std::string_view name, const std::vector<uint64_t>& shape, uint32_t type, std::string_view data) {
    ++tensor_count_;
    data_.resize(round_up(data_.size(), 32));
    tensors_ += gguf_string(name) + bytes_of<uint32_t>(shape.size());
    for (const uint64_t size : shape) tensors_ += bytes_of(size);
    tensors_ += bytes_of(type) + bytes_of<uint64_t>(data_.size());
    data_ += data;
    return *this;
  }

  std::string bytes() const {
    std::string header = "GGUF" + bytes_of<uint32_t>(3) + bytes_of(tensor_count_) + bytes_of(key_count_);
    header += keys_ + tensors_;
    header.resize(round_up(header.size(), 32));
    return header + data_;
  }

 private:
  uint64_t key_count_ = 0;
  uint64_t tensor_count_ = 0;
  std::string keys_, tensors_, data_;
};

inline std::string safetensors_with_header(std::string_view header, std::string_view data = "") {
  return gguf_string(header) + std::string(data);  // both formats put a 64-bit length before the text
}

class SafetensorsWriter {
 public:
  SafetensorsWriter& tensor(std::string_view name, const std::vector<int64_t>& shape, std::string_view type,
                            std::string_view data) {
    entries_ += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name, type,
                            fmt::join(shape, ","), data_.size(), data_.size() + data.size());
    data_ += data;
    return *this;
  }

  std::string bytes() const {
    return safetensors_with_header(R"({"__metadata__":{"format":"pt"})" + entries_ + "}", data_);
  }

 private:
  std::string entries_, data_;
};

}  // namespace pagoda::test
