#include "engine/entry_file.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>

namespace pagoda {
namespace {

constexpr std::array<char, 8> kMagic{'p', 'a', 'g', 'o', 'd', 'a', 'k', 'v'};
constexpr uint32_t kVersion = 1;
constexpr uint64_t kMaxHeaderBytes = 64 << 20;  // 16 million tokens

// In the machine's byte order. The identity, the tokens and the pieces follow, and then a checksum of all the header.
struct Preamble {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t identity_bytes;
  CacheGroup group;
  uint32_t tokens;
  uint32_t pieces;

  uint64_t header_bytes() const {
    return sizeof(Preamble) + identity_bytes + tokens * sizeof(TokenId) + pieces * sizeof(EntryHeader::Piece) +
           sizeof(uint64_t);
  }
};

Preamble preamble_of(const EntryHeader& header) {
  return {kMagic,
          kVersion,
          static_cast<uint32_t>(header.identity.size()),
          header.group,
          static_cast<uint32_t>(header.tokens.size()),
          static_cast<uint32_t>(header.pieces.size())};
}

uint64_t checksum(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

// All of a header but its checksum, in the file's order.
std::array<std::span<std::byte>, 4> fields_of(Preamble& preamble, EntryHeader& header) {
  return {bytes_of(preamble), std::as_writable_bytes(std::span(header.identity)),
          std::as_writable_bytes(std::span(header.tokens)), std::as_writable_bytes(std::span(header.pieces))};
}

}  // namespace

uint64_t EntryHeader::header_bytes() const { return preamble_of(*this).header_bytes(); }

uint64_t EntryHeader::file_bytes() const {
  uint64_t bytes = header_bytes();
  for (const Piece& piece : pieces) bytes += piece.bytes;
  return bytes;
}

EntryFile::EntryFile(const std::filesystem::path& path, int flags)
    : number_(open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, 0600)) {}

EntryFile::~EntryFile() {
  if (is_open()) close(number_);
}

bool EntryFile::read(uint64_t offset, std::span<std::byte> bytes) const {
  return pread(number_, bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
}

bool EntryFile::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(number_, bytes.data(), bytes.size());
    if (written <= 0) return false;
    bytes = bytes.subspan(written);
  }
  return true;
}

bool write_entry(const EntryFile& file, EntryHeader& header, std::span<const std::byte> data) {
  size_t data_bytes = 0;
  for (EntryHeader::Piece& piece : header.pieces) {
    piece.checksum = checksum(data.subspan(data_bytes, piece.bytes));
    data_bytes += piece.bytes;
  }
  Preamble preamble = preamble_of(header);
  std::vector<std::byte> bytes;
  for (const auto field : fields_of(preamble, header)) bytes.insert(bytes.end(), field.begin(), field.end());
  uint64_t sum = checksum(bytes);
  return file.write(bytes) && file.write(bytes_of(sum)) && file.write(data.first(data_bytes));
}

std::optional<EntryHeader> read_entry_header(const std::filesystem::path& path, uint64_t file_bytes) {
  const EntryFile file(path, O_RDONLY);
  Preamble preamble{};
  if (!file.read(0, bytes_of(preamble)) || preamble.magic != kMagic || preamble.version != kVersion ||
      preamble.pieces == 0 || preamble.header_bytes() > std::min(file_bytes, kMaxHeaderBytes)) {
    return std::nullopt;
  }
  uint64_t sum = 0;
  std::vector<std::byte> bytes(preamble.header_bytes() - sizeof(sum));
  if (!file.read(0, bytes) || !file.read(bytes.size(), bytes_of(sum)) || sum != checksum(bytes)) return std::nullopt;

  EntryHeader header{std::string(preamble.identity_bytes, ' '), preamble.group, std::vector<TokenId>(preamble.tokens),
                     std::vector<EntryHeader::Piece>(preamble.pieces)};
  const std::byte* next = bytes.data();
  for (const auto field : fields_of(preamble, header)) {
    std::copy_n(next, field.size(), field.data());
    next += field.size();
  }
  if (header.file_bytes() != file_bytes) return std::nullopt;
  return header;
}

std::vector<std::span<const std::byte>> read_pieces(const std::filesystem::path& path, const EntryLayout& layout,
                                                    std::span<const int> wanted, std::span<std::byte> buffer) {
  std::vector<uint64_t> offsets{layout.header_bytes};
  for (const EntryHeader::Piece& piece : layout.pieces) offsets.push_back(offsets.back() + piece.bytes);

  const EntryFile file(path, O_RDONLY);
  std::vector<std::span<const std::byte>> pieces;
  for (const size_t index : wanted) {
    if (index >= layout.pieces.size() || layout.pieces[index].bytes > buffer.size()) return {};
    const std::span bytes = buffer.first(layout.pieces[index].bytes);
    if (!file.read(offsets[index], bytes) || checksum(bytes) != layout.pieces[index].checksum) return {};
    pieces.emplace_back(bytes);
    buffer = buffer.subspan(bytes.size());
  }
  return pieces;
}

}  // namespace pagoda
