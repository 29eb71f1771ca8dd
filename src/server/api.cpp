#include "server/api.h"

#include <ctime>

#include "server/url.h"

namespace pagoda {
namespace {

void check_local(std::string_view header, const std::optional<std::string>& value) {
  if (!value || names_loopback(*value)) return;
  throw ApiError({403, "foreign_request"},
                 "The {} header is '{}', but this server answers only its own machine. Use localhost or 127.0.0.1.",
                 header, abridge(*value));
}

void check_method(const HttpRequest& request, const char* method) {
  if (request.method == method) return;
  throw ApiError({.status = 405, .code = "method_not_allowed", .headers = {{"Allow", method}}}, "{} takes {}, not {}.",
                 abridge(request.path), method, abridge(request.method));
}

const Dialect* dialect_at(std::string_view path) {
  if (path == "/v1/chat/completions") return &kOpenAiChat;
  if (path == "/v1/completions") return &kOpenAiCompletions;
  return nullptr;
}

}  // namespace

Api::Api(const ServedModel& model, bool local_only)
    : model_(model),
      local_only_(local_only),
      started_(std::time(nullptr)),
      metrics_(model),
      generator_(model, metrics_) {}

Task Api::handle(Exchange& exchange) {
  const HttpRequest& request = exchange.request();
  if (local_only_) {
    check_local("Host", request.host);
    check_local("Origin", request.origin);
  }
  if (const Dialect* dialect = dialect_at(request.path)) {
    check_method(request, "POST");
    co_return co_await generator_.answer(exchange, *dialect);
  }
  const HttpResponse response = look_up(request.path);
  check_method(request, "GET");
  co_await exchange.respond(response);
}

// The routes that only read.
HttpResponse Api::look_up(const std::string& path) {
  if (path == "/health") return {.body = R"({"status":"ok"})"};
  if (path == "/metrics")
    return {.body = metrics_.scrape(), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  if (path == "/v1/models") {
    std::vector<ModelCard> cards;
    cards.reserve(model_.names.size());
    for (const std::string& name : model_.names) cards.push_back(card(name));
    return {.body = model_list_json(cards)};
  }
  if (constexpr std::string_view kPrefix = "/v1/models/"; path.starts_with(kPrefix)) {
    const std::string name = path.substr(kPrefix.size());
    model_.check_name(name);
    return {.body = model_json(card(name))};
  }
  throw ApiError({404, "unknown_route"},
                 "There is no route {}. This server has /v1/chat/completions, /v1/completions, /v1/models, /health and "
                 "/metrics.",
                 abridge(path));
}

}  // namespace pagoda
