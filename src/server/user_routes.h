// The admin API for users and usage, and the routes on which a user reads their own.
#pragma once

#include <vector>

#include "server/accounts.h"
#include "server/route.h"

namespace pagoda {

std::vector<Route> user_routes(Accounts& accounts);

}  // namespace pagoda
