// The users' database on disk: where it is, what tables it has, and its version.
#pragma once

#include <filesystem>
#include <optional>

#include "users/database.h"

namespace pagoda {

// $XDG_STATE_HOME/pagoda, or ~/.local/state/pagoda.
std::filesystem::path default_data_dir();

// Nothing if there is none. One that is there but cannot be used is an Error, never taken for a lack of users.
std::optional<Database> open_users_database(const std::filesystem::path& data_dir);

// Makes it, and the folder, unless they are there. Both are private to their owner.
void create_users_database(const std::filesystem::path& data_dir);

}  // namespace pagoda
