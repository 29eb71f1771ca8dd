// The folder of entries, kept under its cap. Other daemons may use it at the same time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "engine/entry_file.h"
#include "kvpool/block.h"

namespace pagoda {

// An entry is written under another name and then renamed, and never changes. Its time of modification says when it
// was last of use, so that the order of eviction is common to all daemons and outlasts them. Past the constructor, a
// failure only loses entries.
class DiskFolder {
 public:
  using Finder = std::function<void(EntryId, EntryHeader)>;

  // Makes the folder if need be, for its owner alone. Throws an Error if it cannot be written.
  DiskFolder(std::filesystem::path path, uint64_t cap_bytes);

  // Looks for what others have added or removed, if there is reason to.
  void refresh(const Finder& found);

  // Begins a sequence, of which these entries are there already. All its entries count as used now.
  void renew(std::span<const EntryId> entries);
  void write(EntryId id, EntryHeader header, std::span<const std::byte> data);

  // As `read_pieces`. A damaged entry is removed.
  std::vector<std::span<const std::byte>> read(EntryId id, std::span<const int> pieces, std::span<std::byte> buffer);

  // The entries that have gone, or never came to be, since the last call.
  std::vector<EntryId> take_lost() { return std::exchange(lost_, {}); }

  uint64_t bytes() const { return bytes_; }

 private:
  using Time = std::filesystem::file_time_type;

  // Also what is damaged, foreign or half written, which counts against the cap until its turn to go.
  struct File {
    uint64_t bytes = 0;
    Time used;
    EntryLayout layout;
  };

  void scan(const Finder& found);
  bool make_room(uint64_t bytes, Time used);
  std::error_code store(EntryId id, EntryHeader& header, std::span<const std::byte> data, Time used);
  Time time_of_use(std::span<const EntryHeader::Piece> pieces) const;
  void list(const std::string& name, File file);
  File unlist(const std::string& name);
  void lose(const std::string& name);
  void remove(const std::string& name);

  Time last_change() const;
  template <class Change>
  auto change_folder(Change change);

  std::filesystem::path path_;
  uint64_t cap_bytes_;
  uint64_t bytes_ = 0;
  std::map<std::string, File> files_;
  std::set<std::pair<Time, std::string>> by_use_;
  std::vector<EntryId> lost_;
  Time sequence_time_;
  bool is_failing_ = false;

  Time known_change_;  // of the folder, by us or before our last scan
  Time scan_due_ = Time::min();
};

}  // namespace pagoda
