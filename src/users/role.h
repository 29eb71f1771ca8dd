// What a key may do.
#pragma once

namespace pagoda {

enum class Role { kUser, kAdmin, kMonitor };

}  // namespace pagoda
