#include "server/metrics/exposition.h"

#include <prometheus/text_serializer.h>

#include <iterator>
#include <limits>

namespace pagoda {

void Exposition::Family::add(Labels labels, double value) {
  add(std::move(labels), {.counter = {value}, .gauge = {value}});
}

void Exposition::Family::add(Labels labels, const Histogram& histogram) {
  prometheus::ClientMetric metric;
  metric.histogram.sample_sum = histogram.sum;
  for (size_t bucket = 0; bucket < histogram.counts.size(); ++bucket) {
    metric.histogram.sample_count += histogram.counts[bucket];
    const double bound =
        bucket < Histogram::kBounds ? histogram.bound(bucket) : std::numeric_limits<double>::infinity();
    metric.histogram.bucket.push_back({metric.histogram.sample_count, bound});
  }
  add(std::move(labels), std::move(metric));
}

void Exposition::Family::add(Labels labels, prometheus::ClientMetric metric) {
  metric.label = std::move(labels);
  family_.metric.push_back(std::move(metric));
}

Exposition::Family Exposition::open(const char* name, const char* help, prometheus::MetricType type) {
  return Family(families_.emplace_back(prefix_ + name, help, type));
}

std::string Exposition::text() && {
  return prometheus::TextSerializer().Serialize(
      {std::move_iterator(families_.begin()), std::move_iterator(families_.end())});
}

}  // namespace pagoda
