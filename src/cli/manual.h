// The man page, made from the same descriptions as --help.
#pragma once

#include <string>

namespace CLI {
class App;
}

namespace pagoda {

std::string manual_page(const CLI::App& app);  // in roff

}  // namespace pagoda
