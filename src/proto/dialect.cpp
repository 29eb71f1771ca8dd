#include "proto/dialect.h"

#include <nlohmann/json.hpp>

#include "proto/json_body.h"

namespace pagoda {

Request Dialect::read(std::string_view body) const {
  const Json json = parse_json_body(body);
  return read_fields(Field(json));
}

}  // namespace pagoda
