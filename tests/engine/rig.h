// An engine on tiny models, and the answers that it gives.
#pragma once

#include <algorithm>
#include <bit>
#include <deque>
#include <iterator>
#include <latch>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "formats/model_files.h"
#include "kernels/cpu/cpu_backend.h"
#include "model/adapter.h"
#include "model/checkpoint.h"
#include "model/model.h"
#include "support/files.h"
#include "support/tokens.h"

namespace pagoda::test {

using Answer = std::vector<TokenEvent>;
using Reply = std::vector<Answer>;  // by choice

struct RigSetup {
  std::vector<std::string_view> models;  // golden ones
  int pool_pages = 0;
  std::vector<std::string_view> adapters;  // likewise, of the first model
  TierOptions tiers;
  std::string identity;  // the disk knows models and adapters by their names, and this
  CacheTypes types;
};

class Rig {
 public:
  Rig(std::string_view model, int pool_pages, int threads = 1) : Rig(model, pool_pages, make_cpu_backend(threads)) {}

  Rig(std::string_view model, int pool_pages, std::unique_ptr<Backend> backend)
      : Rig(RigSetup{{model}, pool_pages}, std::move(backend)) {}

  explicit Rig(const RigSetup& setup, std::unique_ptr<Backend> backend = make_cpu_backend(1))
      : backend_(std::move(backend)), engine_(load(setup), setup.tiers) {}

  Engine& engine() { return engine_; }
  int vocabulary() const { return models_.front().architecture().vocabulary; }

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
  std::vector<EngineModel> load(const RigSetup& setup) {
    std::deque<ModelFiles> files;
    std::vector<Checkpoint> checkpoints;
    std::vector<Architecture> architectures;
    architectures.reserve(setup.models.size());
    for (const std::string_view name : setup.models) {
      architectures.push_back(checkpoints.emplace_back(read_checkpoint(files.emplace_back(golden(name)))).architecture);
    }
    for (const std::string_view name : setup.adapters) add_adapter(checkpoints.front(), golden(name));

    ArenaShape shape = choose_page_size(architectures, setup.types);
    shape.pages = setup.pool_pages;
    const std::shared_ptr<PageArena> arena = backend_->make_arena(shape);
    std::vector<EngineModel> served(checkpoints.size());
    for (size_t i = 0; i < served.size(); ++i) {
      served[i] = {&models_.emplace_back(checkpoints[i], *backend_, arena, architectures[i].vocabulary, setup.types),
                   std::string(setup.models[i]) + setup.identity};
    }
    served.front().adapter_identities.assign(setup.adapters.begin(), setup.adapters.end());
    return served;
  }

  std::unique_ptr<Backend> backend_;
  std::deque<Model> models_;
  Engine engine_;
};

// Within the vocabulary of every golden model.
inline Tokens random_tokens(int count, unsigned seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % 50);
  return tokens;
}

// Each token with the bits of its logprob, and those of the likeliest tokens.
inline std::vector<uint32_t> bits_of(const Sample& sample) {
  std::vector<uint32_t> bits{static_cast<uint32_t>(sample.token), std::bit_cast<uint32_t>(sample.logprob)};
  for (const auto& [token, logprob] : sample.top) {
    bits.insert(bits.end(), {static_cast<uint32_t>(token), std::bit_cast<uint32_t>(logprob)});
  }
  return bits;
}

inline std::vector<uint32_t> bits_of(const Answer& answer) {
  std::vector<uint32_t> bits;
  for (const TokenEvent& event : answer) std::ranges::copy(bits_of(event.sample), std::back_inserter(bits));
  return bits;
}

inline Tokens tokens_of(const Answer& answer) {
  Tokens tokens;
  for (const TokenEvent& event : answer) tokens.push_back(event.sample.token);
  return tokens;
}

}  // namespace pagoda::test
