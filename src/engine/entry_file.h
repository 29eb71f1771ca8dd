// The format of an entry on disk: a header, and then the bytes of its pieces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"

namespace pagoda {

struct EntryHeader {
  // As it is stored.
  struct Piece {
    uint32_t block;
    uint32_t kind;
    uint64_t bytes;
    uint64_t checksum;
  };

  std::string identity;
  CacheGroup group{};
  std::vector<TokenId> tokens;
  std::vector<Piece> pieces;  // at least one

  uint64_t header_bytes() const;
  uint64_t file_bytes() const;
};

// What it takes to read an entry's pieces.
struct EntryLayout {
  uint64_t header_bytes = 0;
  std::vector<EntryHeader::Piece> pieces;
};

// An open file, unless opening failed.
class EntryFile {
 public:
  EntryFile(const std::filesystem::path& path, int flags);  // a new file is for its owner alone
  EntryFile(const EntryFile&) = delete;
  EntryFile& operator=(const EntryFile&) = delete;
  ~EntryFile();

  // These fail with `errno` set, unless the file is too short.
  [[nodiscard]] bool read(uint64_t offset, std::span<std::byte> bytes) const;
  [[nodiscard]] bool write(std::span<const std::byte> bytes) const;

  bool is_open() const { return number_ >= 0; }

 private:
  int number_;
};

// Fills in the checksums. `data` starts with the pieces, end to end.
[[nodiscard]] bool write_entry(const EntryFile& file, EntryHeader& header, std::span<const std::byte> data);

// Nothing, if the file is damaged, or of another format or version.
std::optional<EntryHeader> read_entry_header(const std::filesystem::path& path, uint64_t file_bytes);

// Returns where each of the wanted pieces is in the buffer; or none of them, if one is damaged or does not fit.
std::vector<std::span<const std::byte>> read_pieces(const std::filesystem::path& path, const EntryLayout& layout,
                                                    std::span<const int> wanted, std::span<std::byte> buffer);

}  // namespace pagoda
