#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "proto/reply.h"

namespace pagoda {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

// 1, 2 and 5 times each power of ten, from `first` up to `last`.
Histogram::BucketBoundaries buckets(int first, int last, double divisor = 1) {
  Histogram::BucketBoundaries bounds;
  for (int power = first; power < last; power *= 10) {
    for (const int step : {1, 2, 5}) bounds.push_back(power * step / divisor);
  }
  bounds.push_back(last / divisor);
  return bounds;
}

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

// The engine does the counting, and a counter can only be added to.
void raise_to(Counter& counter, uint64_t total) { counter.Increment(static_cast<double>(total) - counter.Value()); }

}  // namespace

struct Metrics::Series {
  template <class Kind>
  prometheus::Family<Kind>& family(prometheus::detail::Builder<Kind> builder, const std::string& name,
                                   const std::string& help) {
    return builder.Name("pagoda_" + name).Help(help).Labels({{"model_name", model.names.front()}}).Register(registry);
  }
  Gauge& gauge(const std::string& name, const std::string& help) {
    return family(prometheus::BuildGauge(), name, help).Add({});
  }
  Counter& counter(const std::string& name, const std::string& help) {
    return family(prometheus::BuildCounter(), name, help).Add({});
  }
  Histogram& durations(const std::string& name, const std::string& help) {
    return family(prometheus::BuildHistogram(), name, help).Add({}, buckets(1, 1'000'000, 1000));
  }
  Histogram& lengths(const std::string& name, const std::string& help) {
    return family(prometheus::BuildHistogram(), name, help).Add({}, buckets(1, 1'000'000));
  }
  Counter& successes(FinishReason reason) { return success.Add({{"finished_reason", std::string(name_of(reason))}}); }

  const ServedModel& model;
  prometheus::Registry registry{};

  Gauge& running = gauge("num_requests_running", "Requests that the engine is working on.");
  Gauge& waiting = gauge("num_requests_waiting", "Requests that wait for room in the pool or the step.");
  Gauge& usage = gauge("kv_cache_usage_perc", "Share of the pool's pages that are in use, from 0 to 1.");
  prometheus::Family<Gauge>& pages = family(prometheus::BuildGauge(), "kv_pages", "The pool's pages by state.");
  prometheus::Family<Gauge>& config = family(prometheus::BuildGauge(), "cache_config_info", "The pool's shape.");

  Counter& prompt_tokens = counter("prompt_tokens_total", "Prompt tokens, cached or not.");
  Counter& generated_tokens = counter("generation_tokens_total", "Tokens generated.");
  Counter& computed_tokens = counter("computed_tokens_total", "Tokens that went through the model.");
  Counter& cache_queries = counter("prefix_cache_queries_total", "Prompt tokens looked up in the prefix tree.");
  Counter& cache_hits = counter("prefix_cache_hits_total", "Prompt tokens that needed no computing.");
  Counter& preemptions = counter("num_preemptions_total", "Times that a sequence gave up its pages.");
  Counter& steps = counter("steps_total", "Steps that the engine has run.");
  prometheus::Family<Counter>& success =
      family(prometheus::BuildCounter(), "request_success_total", "Finished answers.");

  Histogram& first_token = durations("time_to_first_token_seconds", "From a request's arrival to its first token.");
  Histogram& between_tokens = durations("inter_token_latency_seconds", "From one token of an answer to the next.");
  Histogram& per_token = durations("request_time_per_output_token_seconds", "An answer's mean time between tokens.");
  Histogram& decode = durations("request_decode_time_seconds", "From an answer's first token to its last.");
  Histogram& end_to_end = durations("e2e_request_latency_seconds", "From a request's arrival to its last token.");
  Histogram& prompt_length = lengths("request_prompt_tokens", "Tokens in a prompt.");
  Histogram& answer_length = lengths("request_generation_tokens", "Tokens in an answer.");
};

Metrics::Metrics(const ServedModel& model) : series_(std::make_unique<Series>(model)) {
  series_->config
      .Add({{"block_size", std::to_string(kPageTokens)}, {"num_gpu_blocks", std::to_string(model.pool_pages)}})
      .Set(1);
  for (const FinishReason reason : {FinishReason::kStop, FinishReason::kLength}) series_->successes(reason);
}

Metrics::~Metrics() = default;

void Metrics::count_token(Timeline& timeline, Clock::time_point time) {
  if (timeline.tokens++ == 0) {
    timeline.first_token = time;
    series_->first_token.Observe(seconds(time - timeline.arrival));
  } else {
    series_->between_tokens.Observe(seconds(time - timeline.last_token));
  }
  timeline.last_token = time;
}

void Metrics::count_finish(const Timeline& timeline, FinishReason reason) {
  const double decode_seconds = seconds(timeline.last_token - timeline.first_token);
  const auto tokens = static_cast<double>(timeline.tokens);
  series_->successes(reason).Increment();
  series_->decode.Observe(decode_seconds);
  if (tokens > 1) series_->per_token.Observe(decode_seconds / (tokens - 1));
  series_->end_to_end.Observe(seconds(timeline.last_token - timeline.arrival));
  series_->prompt_length.Observe(static_cast<double>(timeline.prompt_tokens));
  series_->answer_length.Observe(tokens);
}

std::string Metrics::scrape() {
  Series& series = *series_;
  const EngineStats stats = series.model.engine.stats();
  series.running.Set(stats.requests_running);
  series.waiting.Set(stats.requests_waiting);
  series.usage.Set(static_cast<double>(stats.pages_in_use) / series.model.pool_pages);
  series.pages.Add({{"state", "free"}}).Set(stats.pages_free);
  series.pages.Add({{"state", "in_use"}}).Set(stats.pages_in_use);
  series.pages.Add({{"state", "cached"}}).Set(stats.pages_cached);
  raise_to(series.prompt_tokens, stats.prompt_tokens);
  raise_to(series.generated_tokens, stats.generated_tokens);
  raise_to(series.computed_tokens, stats.computed_tokens);
  raise_to(series.cache_queries, stats.prompt_tokens);
  raise_to(series.cache_hits, stats.cached_prompt_tokens);
  raise_to(series.preemptions, stats.preemptions);
  raise_to(series.steps, stats.steps);
  return prometheus::TextSerializer().Serialize(series.registry.Collect());
}

}  // namespace pagoda
