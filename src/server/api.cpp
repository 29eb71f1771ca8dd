// SCAFFOLD: the old routes over the new router, until serve.cpp gives Server::run its routes.
#include <ctime>

#include "proto/openai_models.h"
#include "server/generator.h"
#include "server/server.h"

namespace pagoda {

void Server::run(const ServedModel& model) {
  Metrics metrics(model);
  Generator generator(model, metrics);
  const int64_t started = std::time(nullptr);
  const auto generate = [&](const Dialect& dialect) {
    return [&](Exchange& exchange, const Caller&) { return generator.answer(exchange, dialect); };
  };
  const auto read = [&](Exchange& exchange, const Caller&) -> Task {
    const std::string& path = exchange.request().path;
    HttpResponse response;
    if (path == "/metrics") {
      response = {.body = metrics.scrape(), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
    } else if (path == "/v1/models") {
      std::vector<ModelCard> cards;
      for (const std::string& name : model.names) cards.push_back({name, started, model.context_tokens});
      response.body = model_list_json(cards);
    } else {
      model.check_name(path.substr(11));
      response.body = model_json({path.substr(11), started, model.context_tokens});
    }
    co_await exchange.respond(response);
  };
  run(std::vector<Route>{{"POST", "/v1/chat/completions", Audience::kUsers, generate(kOpenAiChat)},
                         {"POST", "/v1/completions", Audience::kUsers, generate(kOpenAiCompletions)},
                         {"GET", "/v1/models", Audience::kUsers, read},
                         {"GET", "/v1/models/*", Audience::kUsers, read},
                         {"GET", "/metrics", Audience::kMonitors, read, {}, true}});
}

}  // namespace pagoda
