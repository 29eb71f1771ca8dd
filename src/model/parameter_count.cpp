#include "model/parameter_count.h"

#include <algorithm>
#include <array>
#include <utility>

#include "model/family.h"

namespace pagoda {
namespace {

using Part = uint64_t ParameterCount::*;

// The first that is found in a name decides. They are wider than our families, so that others can be described too.
constexpr auto kSigns = std::to_array<std::pair<std::string_view, Part>>({
    {"vision", &ParameterCount::other},
    {"visual", &ParameterCount::other},
    {"projector", &ParameterCount::other},
    {"norm", &ParameterCount::norms},
    {"ln_", &ParameterCount::norms},
    {"attn", &ParameterCount::attention},
    {"attention", &ParameterCount::attention},
    {"mlp", &ParameterCount::feed_forward},
    {"ffn", &ParameterCount::feed_forward},
    {"moe", &ParameterCount::feed_forward},
    {"feed_forward", &ParameterCount::feed_forward},
    {"wpe.", &ParameterCount::positions},
    {"position", &ParameterCount::positions},
    {"emb", &ParameterCount::embedding},
    {"wte.", &ParameterCount::embedding},
    {"lm_head.", &ParameterCount::output},
    {"output.", &ParameterCount::output},
});

bool holds(std::string_view name, std::string_view part) { return name.find(part) != name.npos; }

Part part_of(std::string_view name) {
  const auto* sign = std::ranges::find_if(kSigns, [&](const auto& entry) { return holds(name, entry.first); });
  return sign == kSigns.end() ? &ParameterCount::other : sign->second;
}

// In safetensors, MXFP4 has two values in a byte, and its scales are tensors of their own.
uint64_t parameters_in(std::string_view name, const TensorHeader& tensor) {
  if (tensor.type == "U8" && name.ends_with("_scales")) return 0;
  return tensor.count_values() * (tensor.type == "U8" && name.ends_with("_blocks") ? 2 : 1);
}

}  // namespace

uint64_t ParameterCount::active(int all_experts, int active_experts) const {
  const uint64_t idle = all_experts > 0 ? experts / all_experts * (all_experts - active_experts) : 0;
  return of_text_model() - idle - positions - (output > 0 ? embedding : 0);
}

ParameterCount count_parameters(const TensorHeaders& tensors, bool ties_output) {
  ParameterCount count;
  uint64_t output_bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    if (is_buffer(name)) continue;
    const Part part = part_of(name);
    const uint64_t parameters = parameters_in(name, tensor);
    count.*part += parameters;
    count.bytes += tensor.size_bytes;
    if (part == &ParameterCount::output) output_bytes += tensor.size_bytes;
    if (part == &ParameterCount::feed_forward && (holds(name, ".experts.") || holds(name, "_exps.")))
      count.experts += parameters;
  }
  if (!ties_output) return count;
  if (count.embedding > 0) count.bytes -= output_bytes;
  count.embedding = std::max(count.embedding, std::exchange(count.output, 0));
  return count;
}

}  // namespace pagoda
