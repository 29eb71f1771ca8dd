# For `promtool test rules`. Instance a has each fault, and instance b just misses it.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="pagoda", instance="a"}', values: 0x60 }
      - { series: 'up{job="pagoda", instance="b"}', values: 1x58 0 0 }
      - { series: 'pagoda_kv_cache_usage_perc{instance="a"}', values: 0.95x60 }
      - { series: 'pagoda_kv_cache_usage_perc{instance="b"}', values: 0.95x60 }
      - { series: 'pagoda_num_requests_waiting{instance="a"}', values: 3x60 }
      - { series: 'pagoda_num_requests_waiting{instance="b"}', values: 0x60 }
      - { series: 'pagoda_num_preemptions_total{instance="a"}', values: 0+10x60 }
      - { series: 'pagoda_num_preemptions_total{instance="b"}', values: 0+5x60 }
      - { series: 'pagoda_kv_evicted_age_seconds_bucket{instance="a", le="50"}', values: 0+6x60 }
      - { series: 'pagoda_kv_evicted_age_seconds_bucket{instance="a", le="100"}', values: 0+10x60 }
      - { series: 'pagoda_kv_evicted_age_seconds_bucket{instance="a", le="+Inf"}', values: 0+10x60 }
      - { series: 'pagoda_kv_evicted_age_seconds_bucket{instance="b", le="50"}', values: 0+1x60 }
      - { series: 'pagoda_kv_evicted_age_seconds_bucket{instance="b", le="100"}', values: 0+10x60 }
      - { series: 'pagoda_kv_evicted_age_seconds_bucket{instance="b", le="+Inf"}', values: 0+10x60 }
      - { series: 'pagoda_time_to_first_token_seconds_bucket{instance="a", le="20"}', values: 0+80x60 }
      - { series: 'pagoda_time_to_first_token_seconds_bucket{instance="a", le="50"}', values: 0+100x60 }
      - { series: 'pagoda_time_to_first_token_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x60 }
      - { series: 'pagoda_time_to_first_token_seconds_bucket{instance="b", le="20"}', values: 0+95x60 }
      - { series: 'pagoda_time_to_first_token_seconds_bucket{instance="b", le="50"}', values: 0+100x60 }
      - { series: 'pagoda_time_to_first_token_seconds_bucket{instance="b", le="+Inf"}', values: 0+100x60 }
      - { series: 'pagoda_user_refusals_total{instance="a", user="batch", reason="queue_full"}', values: 0+10x60 }
      - { series: 'pagoda_user_refusals_total{instance="b", user="batch", reason="queue_full"}', values: 0+1x60 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="PagodaDown", instance="a"}', value: 1 }
          - { labels: '{alertname="PagodaPoolFull", instance="a"}', value: 1 }
          - { labels: '{alertname="PagodaPreempting", instance="a"}', value: 1 }
          - { labels: '{alertname="PagodaCacheTooShort", instance="a"}', value: 1 }
          - { labels: '{alertname="PagodaSlowFirstToken", instance="a"}', value: 1 }
          - { labels: '{alertname="PagodaRefusing", instance="a"}', value: 1 }
    alert_rule_test:
      - alertname: PagodaRefusing
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, user: batch }
            exp_annotations: { summary: a keeps refusing batch. }
