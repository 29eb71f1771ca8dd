#include "formats/tensor_index.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "formats/diagnose.h"
#include "formats/folder.h"

namespace pagoda {
namespace {

// Far above any real tensor or file, and low enough that sums of sizes and offsets cannot overflow.
constexpr uint64_t kMaxExtent = 1ULL << 42;

// The product of the sizes that are not 0, or more than kMaxExtent.
uint64_t extent_of(const std::vector<uint64_t>& shape) {
  uint64_t values = 1;
  for (const uint64_t size : shape) {
    if (size > kMaxExtent / values) return kMaxExtent + 1;
    values *= std::max<uint64_t>(size, 1);
  }
  return values;
}

}  // namespace

TensorView TensorHeader::view_as(DType known_type) const {
  TensorView view{.type = known_type, .rows = 1, .columns = 1, .data = data};
  for (const uint64_t size : shape) {
    view.rows *= view.columns;
    view.columns = static_cast<int64_t>(size);
  }
  return view;
}

uint64_t TensorHeader::count_values() const { return std::ranges::count(shape, 0) > 0 ? 0 : extent_of(shape); }

const std::byte* absent_values() {
  static constexpr std::byte kNothing{};
  return &kNothing;
}

void TensorIndex::add(const WeightsFile& file, uint64_t data_start, uint64_t offset, std::string_view name,
                      TensorHeader header) {
  const auto failure = [&](const std::string& what) {
    return Error("{}: the tensor {} {}; download the file again", file.path().string(), excerpt(name), what);
  };
  if (std::max({extent_of(header.shape), offset, header.size_bytes}) > kMaxExtent) {
    throw failure("has an impossible shape or offset");
  }
  const uint64_t start = data_start + offset;
  if (const uint64_t end = start + header.size_bytes; end <= file.size_bytes()) {
    header.data = file.mapped() ? file.mapped()->bytes().data() + start : absent_values();
  } else if (cut_off.empty()) {
    cut_off = failure(fmt::format("is cut off: it ends at byte {} and the file at {}", format_count(end),
                                  format_count(file.size_bytes())))
                  .what();
  }

  if (const auto* type = std::ranges::find(kDTypes, header.type, &DTypeInfo::name); type != kDTypes.end()) {
    const TensorView view = header.view_as(type->type);
    if (view.columns % type->block_values != 0) {
      throw failure(fmt::format("has rows of {} values, which {} cannot hold", view.columns, type->name));
    }
    if (view.size_bytes() != header.size_bytes) throw failure("is damaged: its size does not match its shape");
    if (view) views.emplace(name, view);
  }
  if (!headers.emplace(name, std::move(header)).second) throw failure("appears twice");
}

}  // namespace pagoda
