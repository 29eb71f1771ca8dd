#include "server/metrics/engine_series.h"

#include <ctime>

#include "base/ids.h"

namespace pagoda {
namespace {

// vLLM's shape: the names are in the labels, and the value is the time.
void expose_adapters(const ModelStats& stats, const MeteredModel& model, Exposition::Family& family) {
  const auto names_with = [&](int AdapterStats::* requests) {
    std::string names;
    for (size_t adapter = 0; adapter < stats.adapters.size(); ++adapter) {
      if (stats.adapters[adapter].*requests > 0) names.append(names.empty() ? "" : ",").append(model.adapters[adapter]);
    }
    return names;
  };
  family.add({label_of(model),
              {"max_lora", std::to_string(model.adapters.size())},
              {"running_lora_adapters", names_with(&AdapterStats::requests_running)},
              {"waiting_lora_adapters", names_with(&AdapterStats::requests_waiting)}},
             static_cast<double>(std::time(nullptr)));
}

}  // namespace

void expose_work(const EngineStats& stats, std::span<const MeteredModel> models, Exposition& out) {
  const auto each = [&](Exposition::Family family, auto field) {
    for (size_t i = 0; i < models.size(); ++i) family.add({label_of(models[i])}, stats.models[i].*field);
  };
  each(out.gauge("num_requests_running", "Requests that the engine is working on."), &ModelStats::requests_running);
  each(out.gauge("num_requests_waiting", "Requests that wait for room in the pool or the step."),
       &ModelStats::requests_waiting);
  each(out.counter("prompt_tokens_total", "Prompt tokens, cached or not."), &ModelStats::prompt_tokens);
  each(out.counter("generation_tokens_total", "Tokens generated."), &ModelStats::generated_tokens);
  each(out.counter("computed_tokens_total", "Tokens that went through the model."), &ModelStats::computed_tokens);
  each(out.counter("prefix_cache_queries_total", "Prompt tokens looked up in the cache."), &ModelStats::prompt_tokens);
  each(out.counter("prefix_cache_hits_total", "Prompt tokens that needed no computing."),
       &ModelStats::cached_prompt_tokens);
  each(out.counter("num_preemptions_total", "Times that a sequence gave up its pages."), &ModelStats::preemptions);
  each(out.counter("steps_total", "Steps that the engine has run."), &ModelStats::steps);
  each(out.histogram("step_sequences", "Sequences in a step."), &ModelStats::step_sequences);
  each(out.histogram("step_tokens", "Tokens in a step."), &ModelStats::step_tokens);
  each(out.histogram("step_seconds", "The time that a step takes."), &ModelStats::step_seconds);

  Exposition::Family adapters = out.gauge("lora_requests_info", "The adapters that have requests.");
  for (size_t i = 0; i < models.size(); ++i) expose_adapters(stats.models[i], models[i], adapters);
}

void expose_pool(const EngineStats& stats, size_t page_bytes, std::span<const MeteredModel> models, Exposition& out) {
  const int total = stats.pages_free + stats.pages_in_use + stats.pages_cached;
  Exposition::Family usage = out.gauge("kv_cache_usage_perc", "Share of the pool that running requests hold, 0 to 1.");
  Exposition::Family config = out.gauge("cache_config_info", "The pool's shape.");
  for (const MeteredModel& model : models) {
    usage.add({label_of(model)}, static_cast<double>(stats.pages_in_use) / total);
    config.add(
        {label_of(model), {"block_size", std::to_string(kPageTokens)}, {"num_gpu_blocks", std::to_string(total)}}, 1);
  }

  const auto first = label_of(models[0]);
  const auto by = [&](Exposition::Family family, const char* label,
                      std::initializer_list<std::pair<const char*, double>> values) {
    for (const auto& [name, value] : values) family.add({first, {label, name}}, value);
  };
  by(out.gauge("kv_pages", "The pool's pages. One that is in use has one holder, and a shared one has several."),
     "state",
     {{"free", stats.pages_free},
      {"in_use", stats.pages_in_use - stats.pages_shared},
      {"shared", stats.pages_shared},
      {"cached", stats.pages_cached}});
  by(out.gauge("kv_tier_bytes", "Keys and values that each tier holds."), "tier",
     {{"pool", stats.pool_bytes}, {"host", stats.host_bytes}, {"disk", stats.disk_bytes}});
  by(out.counter("kv_restored_pages_total", "Pages that came back into the pool."), "tier",
     {{"host", stats.restored_from_host}, {"disk", stats.restored_from_disk}});

  const auto one = [&](Exposition::Family family, const auto& value) { family.add({first}, value); };
  one(out.gauge("kv_page_bytes", "The size of a page."), page_bytes);
  one(out.gauge("kv_shared_saved_bytes", "What running requests would take more, if nothing were shared."),
      stats.pages_saved * page_bytes);
  one(out.gauge("kv_unfilled_slots", "Tokens of room left in the pages that running requests hold."),
      stats.unfilled_slots);
  one(out.counter("kv_copies_on_write_total", "Shared pages that were copied to be written."), stats.copies_on_write);
  one(out.counter("kv_evictions_total", "Cached pages that were given up for their room."), stats.evictions);
  one(out.histogram("kv_evicted_age_seconds", "From a page's last use to its eviction."), stats.eviction_age_seconds);
}

}  // namespace pagoda
