// Drives a scheduler with fake models, a fake disk and fake clients, and checks all that any of them can see.
#pragma once

#include <array>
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

struct Machine {
  PoolSizes sizes;
  int max_step_tokens = 512;
  Device device;
  std::vector<Footprint> models{footprint(1)};  // each has two adapters

  static Footprint footprint(int full_groups, int window_groups = 0, int window = 0);
};

// Each slot of its memory holds a hash of the scope, the group and the whole prefix, so a wrong read cannot go unseen.
// A broken rule throws std::logic_error.
class Simulator {
 public:
  struct Client {
    Order order;
    int prompt_tokens;
    std::map<int, Tokens> open_choices;  // the tokens of each so far
    int computed_tokens = 0;
    int generated_tokens = 0;
    int read_tokens = 0;
    std::optional<int> cached_tokens;
    std::optional<double> seconds_to_first_token;
  };

  explicit Simulator(const Machine& machine);
  explicit Simulator(int pool_pages, int max_step_tokens = 512, Device device = {})
      : Simulator(Machine{{pool_pages}, max_step_tokens, device}) {}

  RequestId add(const Tokens& prompt, Order order);
  RequestId add(const Tokens& prompt, int max_tokens, int choices = 1, CacheGroup group = {}) {
    return add(prompt, {.scope = {.group = group}, .choices = choices, .max_tokens = max_tokens});
  }
  void cancel(RequestId id, std::optional<int> choice = std::nullopt);

  // Returns the step's true time. The scheduler is told that times `noise`.
  double step(double noise = 1);
  void finish();
  void wait(double seconds) { now_ += seconds; }

  // Adds a request and finishes all. Returns its cached tokens.
  int run(const Tokens& prompt, const Order& order);

  // From now on, each step is planned before the one before is committed, as with a GPU.
  void run_ahead() { runs_ahead_ = true; }

  // The disk does one piece of work a step.
  void save_all();
  void lose_an_entry(uint64_t random);

  double now() const { return now_; }
  const Scheduler& scheduler() const { return scheduler_; }
  const Stock& stock() const { return scheduler_.pool().stock(); }
  const SchedulerCounters& counters(int model = 0) const { return scheduler_.models()[model].counters; }
  int requests_running() const;
  const Client& client(RequestId id) const { return clients_.at(static_cast<size_t>(id)); }
  int64_t service(UserId user) const { return service_.contains(user) ? service_.at(user) : 0; }
  const Tokens& last_finished() const { return last_finished_; }

 private:
  using Page = std::array<uint64_t, kPageTokens>;

  // A draw that the device has made and the client has not yet heard of.
  struct Drawn {
    RequestId request;
    int choice;
    TokenId token;
  };

  void run(const Step& planned);
  void compute(const Work& work, bool writes);
  int take_outputs(const Work& work);
  void commit();
  Outcome tell_client(const Drawn& drawn);
  void close(Client& client, int choice);
  Client& client_of(const Work& work) { return clients_.at(static_cast<size_t>(work.request)); }
  void save();
  void load();

  Machine machine_;
  Scheduler scheduler_;
  std::vector<Page> memory_;
  std::vector<Page> host_;
  std::map<EntryId, std::vector<std::vector<Page>>> disk_;  // by piece
  uint64_t entries_ = 0;
  double now_ = 0;

  std::vector<Client> clients_;  // by request
  int open_clients_ = 0;
  std::map<UserId, int64_t> service_;
  Tokens last_finished_;
  bool runs_ahead_ = false;
  std::vector<uint64_t> hashes_;  // of each prefix of a work
  std::vector<Drawn> latest_;
  std::vector<Drawn> uncommitted_;
  std::optional<double> uncommitted_seconds_;
  std::vector<Outcome> outcomes_;
};

void require(bool condition, const char* rule);

}  // namespace pagoda::test
