// Writes the replies of /v1/responses.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "proto/dialect.h"

namespace pagoda {

struct NamespacedFunction {
  std::string space, name;
};

// By the name that the model knows.
using NamespacedFunctions = std::map<std::string, NamespacedFunction>;

// `settings` is a JSON object, not empty, whose members every copy of the response repeats.
std::unique_ptr<ReplyWriter> make_response_writer(const Request& request, std::string_view settings,
                                                  NamespacedFunctions functions);

}  // namespace pagoda
