// One scrape's figures, gathered into Prometheus' text format.
#pragma once

#include <prometheus/metric_family.h>

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "base/histogram.h"

namespace pagoda {

using Labels = std::vector<prometheus::ClientMetric::Label>;

class Exposition {
 public:
  // All the series of one name.
  class Family {
   public:
    explicit Family(prometheus::MetricFamily& family) : family_(family) {}

    void add(Labels labels, double value);
    void add(Labels labels, const Histogram& histogram);
    void add(Labels labels, prometheus::ClientMetric metric);

   private:
    prometheus::MetricFamily& family_;
  };

  explicit Exposition(std::string prefix) : prefix_(std::move(prefix)) {}

  Family gauge(const char* name, const char* help) { return open(name, help, prometheus::MetricType::Gauge); }
  Family counter(const char* name, const char* help) { return open(name, help, prometheus::MetricType::Counter); }
  Family histogram(const char* name, const char* help) { return open(name, help, prometheus::MetricType::Histogram); }

  std::string text() &&;

 private:
  Family open(const char* name, const char* help, prometheus::MetricType type);

  std::string prefix_;
  std::deque<prometheus::MetricFamily> families_;
};

}  // namespace pagoda
