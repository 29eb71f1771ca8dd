#include "kernels/cpu/mixer.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/units.h"
#include "kernels/codec.h"

namespace pagoda::cpu {
namespace {

Linear pack(const Affine& tensors, Arena& arena, ThreadPool& pool) {
  Linear linear;
  if (tensors.weight) linear.weights = std::make_unique<PackedMatrix>(std::span(&tensors.weight, 1), arena, pool);
  if (tensors.bias) {
    const std::vector<float> bias = dequantize(tensors.bias);
    const Memory memory = arena.allocate(bias.size() * sizeof(float));
    linear.bias = {memory, reinterpret_cast<float*>(memory.get())};
    std::ranges::copy(bias, linear.bias.get());
  }
  return linear;
}

// The best scores, in falling order and of equal ones the first, with their shares of the softmax. Whatever the scores
// are, even NaN, no expert is chosen twice.
template <class Choice>
void choose_best(std::span<const float> scores, bool renormalised, std::span<Choice> best) {
  for (size_t expert = 0; expert < scores.size(); ++expert) {
    size_t place = std::min(expert, best.size());
    for (; place > 0 && scores[expert] > best[place - 1].weight; --place) {
      if (place < best.size()) best[place] = best[place - 1];
    }
    if (place < best.size()) best[place] = {static_cast<int>(expert), scores[expert]};
  }
  const float max = best[0].weight;
  float total = 0;
  for (Choice& choice : best) total += choice.weight = std::exp(choice.weight - max);
  if (!renormalised) {
    total = 0;
    for (const float score : scores) total += std::exp(score - max);
  }
  for (Choice& choice : best) choice.weight /= total;
}

}  // namespace

PackedMixture::PackedMixture(const MixtureTensors& tensors, Arena& arena, ThreadPool& pool)
    : router(pack(tensors.router, arena, pool)),
      active(tensors.active),
      renormalised(tensors.renormalised),
      activation(tensors.activation) {
  PAGODA_CHECK(active > 0 && active <= std::ssize(tensors.experts));
  PAGODA_CHECK(tensors.router.weight.rows == std::ssize(tensors.experts));
  for (const ExpertTensors& expert : tensors.experts) {
    for (const auto part : {&ExpertTensors::gate, &ExpertTensors::up, &ExpertTensors::down}) {
      const TensorView &own = (expert.*part).weight, &first = (tensors.experts[0].*part).weight;
      PAGODA_CHECK(own.type == first.type && own.rows == first.rows && own.columns == first.columns);
    }
    experts.push_back({pack(expert.gate, arena, pool), pack(expert.up, arena, pool), pack(expert.down, arena, pool)});
  }
}

void Mixer::mix(Rows in, const PackedMixture& mixture, Rows out) {
  if (in.count == 0) return;
  choose(in, mixture);
  const int slots = form_teams(mixture);
  const Rows inner = inner_.rows(static_cast<int>(choices_.size()), mixture.second_half(0)[0].matrix().columns());

  mixture.first_half(0).prepare(operand_, slots);
  for_rows(pool_, in.count, [&](int token, int /*thread*/) {
    for (const Choice& choice : choices_of(token, mixture.active)) operand_.put(choice.slot, in[token]);
  });
  activate(mixture, inner);

  mixture.second_half(0).prepare(operand_, slots);
  for_rows(pool_, in.count, [&](int token, int /*thread*/) {
    for (const Choice& choice : choices_of(token, mixture.active)) operand_.put(choice.slot, inner[choice.route]);
  });
  add_outputs(mixture, out);
}

void Mixer::choose(Rows in, const PackedMixture& mixture) {
  const Rows scores = scores_.rows(in.count, static_cast<int>(mixture.experts.size()));
  multiplier_.multiply(in, Norm{}, {mixture.router, Write::kReplace}, scores);
  choices_.resize(in.count * mixture.active);
  for_rows(pool_, in.count, [&](int token, int /*thread*/) {
    choose_best({scores[token], mixture.experts.size()}, mixture.renormalised, choices_of(token, mixture.active));
  });
}

// A counting sort of the choices by expert. Returns the number of slots.
int Mixer::form_teams(const PackedMixture& mixture) {
  tallies_.assign(mixture.experts.size(), {});
  for (const Choice& choice : choices_) ++tallies_[choice.expert].tokens;
  teams_.clear();
  int routes = 0, slots = 0;
  for (int expert = 0; expert < std::ssize(tallies_); ++expert) {
    const int tokens = tallies_[expert].tokens;
    if (tokens == 0) continue;
    teams_.push_back({expert, tokens, routes, slots});
    tallies_[expert] = {expert, 0, routes, slots};
    routes += tokens;
    slots += round_up(tokens, kTileMultiple);
  }
  routes_.resize(routes);
  for (int index = 0; index < routes; ++index) {
    Choice& choice = choices_[index];
    Team& tally = tallies_[choice.expert];
    choice.route = tally.first_route + tally.tokens;
    choice.slot = tally.first_slot + tally.tokens++;
    routes_[choice.route] = {index / mixture.active, choice.weight};
  }
  return slots;
}

// A task is one stripe of one expert.
void Mixer::activate(const PackedMixture& mixture, Rows inner) {
  const int stripes = mixture.first_half(0).stripes(), tasks = static_cast<int>(teams_.size()) * stripes;
  pool_.run(tasks, [&](int task, int /*thread*/) {
    const Team& team = teams_[task / stripes];
    const Factors factors = mixture.first_half(team.expert);
    const Rows out{inner[team.first_route], team.tokens, inner.width, inner.stride};
    for (int index = 0; index < factors.size(); ++index) {
      const Stripe stripe = factors[index].matrix().stripe(task % stripes);
      const std::byte* next = factors.after(index, task % stripes);
      if (index + 1 == factors.size() && (task + 1) % stripes == 0) {
        next = mixture.first_half(teams_[(task + 1) % tasks / stripes].expert)[0].matrix().stripe(0).data;
      }
      operand_.multiply(stripe, {next}, team.first_slot, factors[index].output(stripe, out));
    }
  });
}

// A task is one stripe of all experts, so that no two threads add to the same outputs.
void Mixer::add_outputs(const PackedMixture& mixture, Rows out) {
  const int stripes = mixture.second_half(0).stripes(), teams = static_cast<int>(teams_.size());
  const auto factor_of = [&](int team) { return mixture.second_half(teams_[team].expert)[0]; };
  pool_.run(stripes, [&](int task, int /*thread*/) {
    for (int index = 0; index < teams; ++index) {
      const Team& team = teams_[index];
      const Stripe stripe = factor_of(index).matrix().stripe(task);
      const Stripe next = factor_of((index + 1) % teams).matrix().stripe((task + (index + 1) / teams) % stripes);
      Output output = factor_of(index).output(stripe, out.first(team.tokens));
      output.routes = &routes_[team.first_route];
      operand_.multiply(stripe, {next.data}, team.first_slot, output);
    }
  });
}

}  // namespace pagoda::cpu
