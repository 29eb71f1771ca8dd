// A node of the prefix tree: up to a page's worth of tokens, and where their keys and values are.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <list>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "base/ids.h"
#include "base/layer_group.h"
#include "base/share.h"

namespace pagoda {

struct PageAccount;
struct Block;

// Pages are reused only within one scope.
struct Scope {
  int model = 0;
  int adapter = kNoAdapter;
  CacheGroup group{};

  auto operator<=>(const Scope&) const = default;
};

// An entry on disk holds some parts of one sequence, which are its pieces.
enum class EntryId : uint64_t {};

struct DiskAddress {
  EntryId entry;
  int piece;
};

enum PartKind : uint8_t { kFullPart, kWindowPart };
inline constexpr std::array<PartKind, 2> kPartKinds{kFullPart, kWindowPart};

constexpr int pages_of(const Footprint& footprint, PartKind kind) {
  return kind == kFullPart ? footprint.full_groups : footprint.window_groups;
}

enum class Whereabouts : uint8_t {
  kNowhere,
  kPool,
  kLoading,  // has pages of the pool, which await their bytes from the disk
  kHost,
};

// A block's pages for all groups with full attention, or for all with a window. They come and go together.
struct Part {
  Block* block = nullptr;
  int size = 0;  // in pages; 0 if the model has no such groups
  int references = 0;
  Whereabouts place = Whereabouts::kNowhere;
  bool wanted = false;        // if not, it is the first to go once nobody holds it, and goes to no other tier
  std::vector<PageId> pages;  // of the pool, or of the host's memory
  std::optional<DiskAddress> on_disk;

  // The ledger's.
  UserId user{};
  PageAccount* account = nullptr;
  double last_use = 0;
  std::list<Part*>::iterator among_all;
  std::list<Part*>::iterator among_own;

  bool has_pool_pages() const { return place == Whereabouts::kPool || place == Whereabouts::kLoading; }
};

// What the tree sorts siblings by. It may grow in place while that keeps the order.
struct Label {
  Scope scope;
  mutable int filled = 0;
  mutable std::array<TokenId, kPageTokens> slots{};
  Block* block = nullptr;

  std::span<const TokenId> tokens() const { return std::span(slots).first(filled); }
  bool operator<(const Label& other) const;
};

// It may have lost all its pages, and still lead to blocks that have theirs.
struct Block {
  std::optional<std::multiset<Label>::iterator> label;  // set while it is in the tree
  Block* parent = nullptr;                              // a full block; none at the root
  std::array<Part, 2> parts;
  bool offered = false;  // waits for the path to it to be saved
  std::multiset<Label> children;

  int filled() const { return label ? (*label)->filled : 0; }
  bool is_full() const { return filled() == kPageTokens; }
  bool is_loading() const { return parts[0].place == Whereabouts::kLoading || parts[1].place == Whereabouts::kLoading; }
};

}  // namespace pagoda
