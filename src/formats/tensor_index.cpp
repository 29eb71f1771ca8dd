#include "formats/tensor_index.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "formats/diagnose.h"
#include "formats/mapped_file.h"

namespace pagoda {
namespace {

// Far above any real tensor or file, and low enough that sums of sizes and offsets cannot overflow.
constexpr uint64_t kMaxExtent = 1ULL << 48;

bool is_plausible(const TensorEntry& entry) {
  uint64_t values = 1;
  for (const uint64_t size : entry.shape) {
    if (size > kMaxExtent / values) return false;
    values *= std::max<uint64_t>(size, 1);
  }
  return entry.offset <= kMaxExtent;
}

}  // namespace

const TensorView& TensorIndex::add(const MappedFile& file, uint64_t data_start, const TensorEntry& entry) {
  const auto failure = [&](const std::string& what) {
    return Error("{}: the tensor {} {}; download the file again", file.path().string(), excerpt(entry.name), what);
  };
  if (!is_plausible(entry)) throw failure("has an impossible shape or offset");

  TensorView view{.type = entry.type, .rows = 1, .columns = 1};
  for (const uint64_t size : entry.shape) {
    view.rows *= view.columns;
    view.columns = static_cast<int64_t>(size);
  }
  if (view.columns % info(view.type).block_values != 0) {
    throw failure(fmt::format("has rows of {} values, which {} cannot hold", view.columns, info(view.type).name));
  }
  const uint64_t end = data_start + entry.offset + view.size_bytes();
  if (end > file.bytes().size()) {
    throw failure(fmt::format("is cut off: it ends at byte {} and the file at {}", format_count(end),
                              format_count(file.bytes().size())));
  }
  view.data = file.bytes().data() + data_start + entry.offset;

  const auto [place, is_new] = views.emplace(entry.name, view);
  if (!is_new) throw failure("appears twice");
  return place->second;
}

}  // namespace pagoda
