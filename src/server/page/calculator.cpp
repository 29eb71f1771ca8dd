#include "server/page/calculator.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/names.h"
#include "base/units.h"
#include "model/description.h"
#include "model/fit_report.h"

namespace pagoda {
namespace {

auto read(const HttpRequest& request, const char* name, const auto& parse) {
  try {
    return parse(request.parameter(name).value_or(""));
  } catch (const Error& error) {
    throw ApiError({.code = "invalid_value", .param = name}, "{}: {}.", name, error.what());
  }
}

}  // namespace

ShownModel::ShownModel(std::string own_name, const ModelFiles& files, ModelSize model_size)
    : name(std::move(own_name)), size(std::move(model_size)) {
  Json report = ModelDescription(files).report();
  report["name"] = name;
  anatomy = report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string anatomies_json(std::span<const ShownModel> models) {
  std::string list;
  for (const ShownModel& model : models) list.append(list.empty() ? "[" : ",").append(model.anatomy);
  return list + "]";
}

std::string fit_json(std::span<const ShownModel> models, const HttpRequest& request) {
  const ModelSize* size =
      read(request, "model", [&](const std::string& name) { return &entry_named(name, "a model", models).size; });
  const CacheType type = read(request, "cache_type", [](const std::string& name) {
    return entry_named(name, "a cache type", kCacheTypes).type;
  });
  const int users =
      read(request, "users", [](const std::string& text) { return parse_count_within(text, 1, kMaxPlannedUsers); });
  const uint64_t memory_bytes = read(request, "memory", parse_bytes);
  return read(request, "context", [&](const std::string& text) {
    return report_fit(*size, {parse_count_within(text, 1, kMaxContextTokens), users, {type, type}}, memory_bytes)
        .dump();
  });
}

}  // namespace pagoda
