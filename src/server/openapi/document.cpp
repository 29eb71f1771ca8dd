#include "server/openapi/document.h"

#include <nlohmann/json.hpp>

#include "base/json.h"

namespace pagoda {
namespace {

constexpr std::string_view kRoutes =
#include "server/openapi/routes.json.inc"
    ;
constexpr std::string_view kRequests =
#include "server/openapi/requests.json.inc"
    ;
constexpr std::string_view kReplies =
#include "server/openapi/replies.json.inc"
    ;

}  // namespace

std::string openapi_document() {
  Json document = Json::parse(kRoutes);
  for (const std::string_view schemas : {kRequests, kReplies}) {
    document["components"]["schemas"].update(Json::parse(schemas));
  }
  return document.dump();
}

}  // namespace pagoda
