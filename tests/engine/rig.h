// An engine on a tiny model, and the answers that it gives.
#pragma once

#include <latch>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "formats/model_files.h"
#include "kernels/cpu/cpu_backend.h"
#include "model/checkpoint.h"
#include "model/model.h"
#include "support/files.h"
#include "support/tokens.h"

namespace pagoda::test {

using Answer = std::vector<TokenEvent>;
using Reply = std::vector<Answer>;  // by choice

class Rig {
 public:
  Rig(std::string_view model, int pool_pages, int threads = 1) : Rig(model, pool_pages, make_cpu_backend(threads)) {}

  Rig(std::string_view model, int pool_pages, std::unique_ptr<Backend> backend)
      : files_(golden(model)),
        checkpoint_(read_checkpoint(files_)),
        backend_(std::move(backend)),
        model_(checkpoint_, *backend_, pool_pages, vocabulary()),
        engine_(model_, pool_pages) {}

  Engine& engine() { return engine_; }
  int vocabulary() const { return checkpoint_.architecture.vocabulary; }

  // They are submitted from a sink, so that all arrive between the same two steps. That takes one request more, which
  // computes one token.
  std::vector<Reply> run_together(const std::vector<Generation>& generations) {
    std::vector<Reply> replies;
    std::ptrdiff_t choices = 0;
    for (const Generation& generation : generations) {
      replies.emplace_back(generation.choices);
      choices += generation.choices;
    }
    const auto finished = std::make_shared<std::latch>(choices);
    engine_.submit({.prompt = {0}, .cache_group = CacheGroup{999}}, [&, finished](const TokenEvent&) {
      for (size_t i = 0; i < generations.size(); ++i) {
        engine_.submit(generations[i], [&reply = replies[i], finished](const TokenEvent& event) {
          reply.at(event.choice).push_back(event);
          if (event.finish) finished->count_down();
        });
      }
    });
    finished->wait();
    return replies;
  }

  Reply run(const Generation& generation) { return run_together({generation}).front(); }

 private:
  ModelFiles files_;
  Checkpoint checkpoint_;
  std::unique_ptr<Backend> backend_;
  Model model_;
  Engine engine_;
};

inline Tokens tokens_of(const Answer& answer) {
  Tokens tokens;
  for (const TokenEvent& event : answer) tokens.push_back(event.sample.token);
  return tokens;
}

}  // namespace pagoda::test
