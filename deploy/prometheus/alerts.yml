groups:
  - name: pagoda
    rules:
      - alert: PagodaDown
        expr: up{job="pagoda"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the monitor's key."

      - alert: PagodaPoolFull
        expr: max by (instance) (pagoda_kv_cache_usage_perc) > 0.9 and sum by (instance) (pagoda_num_requests_waiting) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Requests wait for pages on {{ $labels.instance }}. Raise --kv-size, or use a q8_0 cache."

      - alert: PagodaPreempting
        expr: sum by (instance) (rate(pagoda_num_preemptions_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Answers keep being paused for room on {{ $labels.instance }}. Raise --kv-size, or lower --context."

      - alert: PagodaCacheTooShort
        expr: histogram_quantile(0.5, sum by (instance, le) (rate(pagoda_kv_evicted_age_seconds_bucket[15m]))) < 60
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "Chats leave the pool of {{ $labels.instance }} within a minute. Raise --kv-size, or add --kv-disk."

      - alert: PagodaSlowFirstToken
        expr: histogram_quantile(0.9, sum by (instance, le) (rate(pagoda_time_to_first_token_seconds_bucket[10m]))) > 20
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "One request in ten waits over 20 s for its first token on {{ $labels.instance }}."

      - alert: PagodaRefusing
        expr: sum by (instance, user) (rate(pagoda_user_refusals_total[5m])) > 0.1
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} keeps refusing {{ $labels.user }}."
