// The plain twin's KV cache. It keeps floats whatever the cache's types, and its pages cannot be read as bytes.
#pragma once

#include <memory>

#include "kernels/cache.h"

namespace pagoda::reference {

std::unique_ptr<PageArena> make_arena(const ArenaShape& shape);
std::unique_ptr<KvCache> make_cache(const CacheSpec& spec, PageArena& arena);

}  // namespace pagoda::reference
