// A picture of the pool, page by page.
#pragma once

#include <cstdint>
#include <vector>

#include "base/share.h"

namespace pagoda {

enum class PageState : uint8_t { kFree, kInUse, kShared, kCached };

struct PageView {
  PageState state = PageState::kFree;
  UserId user{};  // whom it counts against, unless it is free
};

// By page, up to the highest that has ever been used. The rest are free.
using PageMap = std::vector<PageView>;

}  // namespace pagoda
