// The daemon's OpenAPI document: the routes, and the schemas of requests and replies, from the files beside this one.
#pragma once

#include <string>

namespace pagoda {

std::string openapi_document();

}  // namespace pagoda
