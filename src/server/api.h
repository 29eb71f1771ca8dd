// The routes, and the guard in front of them.
#pragma once

#include <cstdint>
#include <string>

#include "proto/openai_models.h"
#include "server/generator.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/served_model.h"

namespace pagoda {

// For the I/O thread only.
class Api {
 public:
  // With `local_only`, a foreign Host or Origin is refused, so that no web page can drive the daemon.
  Api(const ServedModel& model, bool local_only);

  // Throws an ApiError to refuse.
  Task handle(Exchange& exchange);

  Generator& generator() { return generator_; }

 private:
  HttpResponse look_up(const std::string& path);
  ModelCard card(std::string name) const { return {std::move(name), started_, model_.context_tokens}; }

  const ServedModel& model_;
  bool local_only_;
  int64_t started_;  // Unix time
  Metrics metrics_;
  Generator generator_;
};

}  // namespace pagoda
