// Where a checkpoint's tensors come from: a model's files, or its settings alone.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "formats/tensor_index.h"
#include "model/architecture.h"

namespace pagoda {

using Shape = std::vector<uint64_t>;  // outermost first

class TensorSource {
 public:
  virtual ~TensorSource() = default;

  // `implied` is the answer that the settings give.
  virtual bool has(const std::string& name, bool implied) const = 0;
  virtual int count_rows(const std::string& embedding) = 0;

  // Both throw an Error unless the tensor is there in that shape. The second is for one of type U8.
  virtual TensorView take(const std::string& name, const Shape& shape) = 0;
  virtual const std::byte* take_bytes(const std::string& name, const Shape& shape) = 0;
};

class StoredTensors final : public TensorSource {
 public:
  StoredTensors(const ModelFiles& files, const Architecture& model) : files_(files), model_(model) {}

  bool has(const std::string& name, bool implied) const override;
  int count_rows(const std::string& embedding) override;
  TensorView take(const std::string& name, const Shape& shape) override;
  const std::byte* take_bytes(const std::string& name, const Shape& shape) override;

  // Throws an Error if a tensor of the text model was not taken.
  void refuse_leftovers(const Family& family) const;

 private:
  const TensorHeader& find(const std::string& name);
  TensorView view(const std::string& name);
  [[noreturn]] void refuse(std::string_view tensor, std::string_view what) const;

  const ModelFiles& files_;
  const Architecture& model_;
  std::set<const TensorHeader*> taken_;
};

// Makes up whatever is asked for, without values, and lists it.
class ImpliedTensors final : public TensorSource {
 public:
  ImpliedTensors(DType type, int vocabulary) : type_(type), vocabulary_(vocabulary) {}

  bool has(const std::string& /*name*/, bool implied) const override { return implied; }
  int count_rows(const std::string& /*embedding*/) override { return vocabulary_; }
  TensorView take(const std::string& name, const Shape& shape) override;
  const std::byte* take_bytes(const std::string& name, const Shape& shape) override;

  TensorHeaders headers;

 private:
  DType type_;
  int vocabulary_;
};

}  // namespace pagoda
