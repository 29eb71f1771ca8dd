// The web page at /: its files, which are built in, and the JSON that it reads.
#pragma once

#include <string>
#include <vector>

#include "server/page/status.h"
#include "server/route.h"

namespace pagoda {

struct ShownModel {
  std::string name;
};

// The models must outlive the routes.
std::vector<Route> page_routes(const StatusSources& sources, const std::vector<ShownModel>& models);

}  // namespace pagoda
