#include "model/tensor_source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "formats/diagnose.h"
#include "formats/model_files.h"
#include "model/family.h"

namespace pagoda {

bool StoredTensors::has(const std::string& name, bool /*implied*/) const { return files_.headers().contains(name); }

int StoredTensors::count_rows(const std::string& embedding) {
  const int64_t rows = view(embedding).rows;
  if (rows >= 1 && rows <= kMaxVocabulary) return static_cast<int>(rows);
  refuse(embedding, fmt::format("has {} rows; it must have from 1 to {}", rows, kMaxVocabulary));
}

TensorView StoredTensors::take(const std::string& name, const Shape& shape) {
  const TensorView tensor = view(name);
  const TensorView wanted = TensorHeader{.shape = shape}.view_as(tensor.type);
  if (tensor.rows == wanted.rows && tensor.columns == wanted.columns) return tensor;
  refuse(name, fmt::format("is {} x {}, but the model's settings call for {} x {}", tensor.rows, tensor.columns,
                           wanted.rows, wanted.columns));
}

const std::byte* StoredTensors::take_bytes(const std::string& name, const Shape& shape) {
  const TensorHeader& tensor = find(name);
  if (tensor.type == "U8" && tensor.shape == shape && tensor.size_bytes == tensor.count_values()) return tensor.data;
  refuse(name, fmt::format("is {} of type {}, but the model's settings call for {} of type U8",
                           fmt::join(tensor.shape, " x "), excerpt(tensor.type), fmt::join(shape, " x ")));
}

void StoredTensors::refuse_leftovers(const Family& family) const {
  const TensorNames& names = spelling_of(files_, family).tensors;
  for (const auto& [name, header] : files_.headers()) {
    if (taken_.contains(&header) || is_buffer(name) || is_not_text(names, name)) continue;
    refuse(name, fmt::format("is no part of a plain {} model of {} layers; this variant is not supported",
                             model_.family, model_.layers));
  }
}

const TensorHeader& StoredTensors::find(const std::string& name) {
  const auto entry = files_.headers().find(name);
  if (entry == files_.headers().end()) {
    refuse(name, fmt::format("is missing; a {} model of {} layers needs it", model_.family, model_.layers));
  }
  taken_.insert(&entry->second);
  return entry->second;
}

TensorView StoredTensors::view(const std::string& name) {
  const TensorHeader& header = find(name);
  if (const auto entry = files_.tensors().find(name); entry != files_.tensors().end()) return entry->second;
  refuse(name, fmt::format("has type {}; the supported types are BF16, F16 and F32", excerpt(header.type)));
}

void StoredTensors::refuse(std::string_view tensor, std::string_view what) const {
  throw Error("{}: the tensor {} {}", files_.path().string(), excerpt(tensor), what);
}

TensorView ImpliedTensors::take(const std::string& name, const Shape& shape) {
  TensorHeader& header = headers[name] = {std::string(info(type_).name), shape, 0, absent_values()};
  const TensorView view = header.view_as(type_);
  header.size_bytes = view.size_bytes();
  return view;
}

const std::byte* ImpliedTensors::take_bytes(const std::string& name, const Shape& shape) {
  TensorHeader& header = headers[name] = {"U8", shape, 0, absent_values()};
  header.size_bytes = header.count_values();
  return header.data;
}

}  // namespace pagoda
