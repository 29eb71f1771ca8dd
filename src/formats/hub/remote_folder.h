// A repository on the hub as a folder. What is read of it is fetched then, and nothing is stored.
#pragma once

#include <memory>

#include "formats/folder.h"
#include "formats/hub/repository.h"

namespace pagoda::hub {

// For one thread at a time. The folder's path is the repository's name.
std::unique_ptr<Folder> remote_folder(std::shared_ptr<Repository> repository, Listing listing);

}  // namespace pagoda::hub
