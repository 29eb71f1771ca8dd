// SCAFFOLD
// Answers the requests that generate text: admits one, runs its job, and sends the reply in its dialect.
#pragma once

#include <functional>
#include <list>

#include "proto/dialect.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/old_job.h"
#include "server/served_model.h"

namespace pagoda {

// The choices, running or waiting, that all requests together may have open.
inline constexpr size_t kMaxOpenChoices = 2048;

// For the I/O thread only.
class Generator {
 public:
  Generator(const ServedModel& model, Metrics& metrics) : model_(model), metrics_(metrics) {}

  // Throws an ApiError to refuse.
  Task answer(Exchange& exchange, const Dialect& dialect);

  // Ends every open request with an error, and refuses new ones.
  void stop();
  bool busy() const { return !wakers_.empty(); }

 private:
  class Call;

  const ServedModel& model_;
  Metrics& metrics_;
  std::list<std::function<void()>> wakers_;  // one for each open request
  size_t open_choices_ = 0;
  bool stopping_ = false;
};

}  // namespace pagoda
