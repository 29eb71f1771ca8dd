#include "cli/identity.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "formats/mapped_file.h"

namespace pagoda {

std::string identity_of(std::span<const std::filesystem::path> files) {
  constexpr size_t kPieceBytes = 16 << 20;  // all that is resident at once
  std::vector<XXH128_hash_t> pieces;
  for (const std::filesystem::path& path : files) {
    const MappedFile file(path);
    for (std::span<const std::byte> rest = file.bytes(); !rest.empty();) {
      const auto piece = rest.first(std::min(rest.size(), kPieceBytes));
      pieces.push_back(XXH3_128bits(piece.data(), piece.size()));
      file.release(piece);
      rest = rest.subspan(piece.size());
    }
  }
  const XXH128_hash_t hash = XXH3_128bits(pieces.data(), pieces.size() * sizeof(XXH128_hash_t));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace pagoda
