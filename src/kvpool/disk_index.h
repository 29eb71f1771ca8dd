// Which parts are on disk, which should be written there, and which are awaited from there.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "kvpool/block.h"
#include "kvpool/prefix_tree.h"

namespace pagoda {

// It names all the tokens before its pieces, so it needs no other entry to prove a hit.
struct DiskEntry {
  struct Piece {
    int block;  // an index into the sequence's
    PartKind kind;
  };

  Scope scope;
  std::vector<TokenId> tokens;  // of full blocks
  std::vector<Piece> pieces;
};

// Whoever does the reading and writing takes their work from here, between steps.
class DiskIndex {
 public:
  struct Saving {
    DiskEntry entry;            // without pieces if there is nothing to write
    std::vector<PageId> pages;  // of all the pieces, in order; to be read before the next step is planned

    // Set for the first saving of a sequence: its entries that were on disk already, and are in use again.
    std::optional<std::vector<EntryId>> renewed;
  };

  struct Loading {
    EntryId entry;
    std::vector<int> pieces;
  };

  DiskIndex(PrefixTree& tree, bool has_disk) : tree_(tree), has_disk_(has_disk) {}

  // For an entry that was found on disk, and for one that is gone or damaged.
  void add(EntryId id, const DiskEntry& entry, const Footprint& footprint);
  void remove(EntryId id);

  // The parts up to this block, if there is one, are to be saved as far as they are still in the pool by then.
  void offer(Block* last);
  bool has_savings() const { return !offers_.empty(); }
  Saving take_saving(EntryId id, int max_pages);  // which counts as on disk from now on

  void ask_for(const Part& part);
  bool has_loadings() const { return !loadings_.empty(); }
  Loading take_loading();

  // Returns the pages that a piece must now be written to: none if nobody waits for it any more.
  std::span<const PageId> arrive(const DiskAddress& address);

  uint64_t restored_pages() const { return restored_pages_; }

 private:
  void fill(Saving& saving, EntryId id, int max_pages);
  void enter(EntryId id, Part& part);
  void end_offer();

  PrefixTree& tree_;
  bool has_disk_;
  std::unordered_map<EntryId, std::vector<Part*>> entries_;  // by piece; null where another entry has the part
  std::deque<Loading> loadings_;
  uint64_t restored_pages_ = 0;

  std::deque<Block*> offers_;
  std::vector<Block*> path_;  // to the first of them, once it has been begun
  size_t next_part_ = 0;      // of the path's, two a block
};

}  // namespace pagoda
