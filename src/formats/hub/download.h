// Downloading one file: resumed where it broke off, and verified before it gets its name.
#pragma once

#include <filesystem>

#include "formats/hub/http.h"
#include "formats/hub/repository.h"

namespace pagoda::hub {

// The bytes collect in `target` + ".incomplete", which a later call continues. The caller holds the file's lock.
void download(Http& http, const RemoteFile& remote, const std::filesystem::path& target);

}  // namespace pagoda::hub
