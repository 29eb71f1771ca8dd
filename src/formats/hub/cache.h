// One repository's place in Hugging Face's cache, which its own client shares with us.
//
//   models--org--name/blobs/HASH               the files
//   models--org--name/snapshots/COMMIT/NAME    links to them
//   models--org--name/refs/main                the commit
//   .locks/models--org--name/HASH.lock         held by whoever is downloading that file
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "formats/hub/repository.h"

namespace pagoda::hub {

class Cache {
 public:
  Cache(const std::filesystem::path& root, const std::string& repository);

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // The files that are here of the commit last known as main.
  std::optional<Listing> list() const;

  // Puts the file into the commit's snapshot. It is downloaded unless some snapshot has the same content.
  void fetch(Repository& repository, const std::string& commit, const std::string& file) const;

  void set_main(const std::string& commit) const;

 private:
  std::optional<std::string> main_commit() const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace pagoda::hub
