// Drives a scheduler with a fake model and fake clients, and checks all that either can see.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "scheduler/scheduler.h"
#include "support/tokens.h"

namespace pagoda::test {

// How long steps take. The defaults are those of a small model on two cores.
struct Device {
  double step = 9e-3;
  double token = 1e-3;
  double prompt_attention = 0.7e-6;
  double decode_attention = 2.5e-6;

  Device slower_by(double factor) const;
  double seconds(const Step& planned) const;
};

// Each slot of its memory holds a hash of the cache group and of the whole prefix, so a wrong read cannot go unseen.
// A broken rule throws std::logic_error.
class Simulator {
 public:
  struct Client {
    CacheGroup group;
    int prompt_tokens;
    int max_tokens;
    std::map<int, Tokens> open_choices;  // the tokens of each so far
    int computed_tokens = 0;
    int generated_tokens = 0;
    std::optional<int> cached_tokens;
  };

  explicit Simulator(int pool_pages, int max_step_tokens = 512, Device device = {});

  RequestId add(const Tokens& prompt, int max_tokens, int choices = 1, CacheGroup group = {});
  void cancel(RequestId id, std::optional<int> choice = std::nullopt);

  // Returns the step's true time. The scheduler is told that times `noise`.
  double step(double noise = 1);
  void finish();

  // From now on, each step is planned before the one before is committed, as with a GPU.
  void run_ahead() { runs_ahead_ = true; }

  const Scheduler& scheduler() const { return scheduler_; }
  const SchedulerCounters& counters() const { return scheduler_.counters(); }
  const Client& client(RequestId id) const { return clients_.at(static_cast<size_t>(id)); }
  const Tokens& last_finished() const { return last_finished_; }

 private:
  // A draw that the device has made and the client has not yet heard of.
  struct Drawn {
    RequestId request;
    int choice;
    TokenId token;
  };

  void run(const Step& planned);
  void commit();
  TokenId token_at(const Work& work, int position) const;
  uint64_t& slot(PageId page, int position) { return memory_[index_of(page) * kPageTokens + position % kPageTokens]; }
  Client& client_of(const Work& work) { return clients_.at(static_cast<size_t>(work.request)); }
  void write(const Work& work);
  uint64_t read(const Work& work);
  Drawn draw(const Work& work, uint64_t prefix_hash);
  Outcome tell_client(const Drawn& drawn);

  int max_step_tokens_;
  Device device_;
  Scheduler scheduler_;
  std::vector<uint64_t> memory_;
  std::vector<Client> clients_;  // by request
  int open_clients_ = 0;
  Tokens last_finished_;
  bool runs_ahead_ = false;
  std::vector<Drawn> latest_;
  std::vector<Drawn> uncommitted_;
  std::optional<double> uncommitted_seconds_;
  std::vector<Outcome> outcomes_;
};

void require(bool condition, const char* rule);

}  // namespace pagoda::test
