# For `promtool test rules`: each alert is silent on a healthy deployment, and fires past its limit.
rule_files: [../../infra/monitoring/alerts.yml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'up{job="mnemolog"}', values: 1+0x90}
      - {series: 'mnemolog_request_seconds_count{route="/v1/recall",status="200"}', values: 0+96x90}
      - {series: 'mnemolog_request_seconds_count{route="/v1/recall",status="503"}', values: 0+4x90}
      - {series: 'mnemolog_request_seconds_count{route="/v1/recall",status="422"}', values: 0+50x90}
      - {series: 'mnemolog_vector_candidates_total{state="current"}', values: 0+996x90}
      - {series: 'mnemolog_vector_candidates_total{state="stale"}', values: 0+4x90}
      - {series: 'mnemolog_cache_reads_total{result="hit"}', values: 0+86x90}
      - {series: 'mnemolog_cache_reads_total{result="miss"}', values: 0+14x90}
      - {series: 'mnemolog_vector_search_seconds_bucket{le="0.3"}', values: 0+96x90}
      - {series: 'mnemolog_vector_search_seconds_bucket{le="1"}', values: 0+100x90}
      - {series: 'mnemolog_vector_search_seconds_bucket{le="+Inf"}', values: 0+100x90}
      - {series: mnemolog_oldest_open_erasure_seconds, values: 3500+0x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 80m, exp_samples: []}
  - name: past each limit
    interval: 1m
    input_series:
      - {series: 'up{job="mnemolog"}', values: 1+0x90}
      - {series: 'mnemolog_request_seconds_count{route="/v1/recall",status="503"}', values: 0+6x90}
      - {series: 'mnemolog_vector_candidates_total{state="current"}', values: 0+994x90}
      - {series: 'mnemolog_vector_candidates_total{state="stale"}', values: 0+6x90}
      - {series: 'mnemolog_cache_reads_total{result="hit"}', values: 0+84x90}
      - {series: 'mnemolog_cache_reads_total{result="miss"}', values: 0+16x90}
      - {series: 'mnemolog_vector_search_seconds_bucket{le="0.3"}', values: 0+94x90}
      - {series: 'mnemolog_vector_search_seconds_bucket{le="1"}', values: 0+100x90}
      - {series: 'mnemolog_vector_search_seconds_bucket{le="+Inf"}', values: 0+100x90}
      - {series: mnemolog_oldest_open_erasure_seconds, values: 3700+0x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="MnemologRecallSuccessLow"}', value: 1}
          - {labels: '{alertname="MnemologStaleRatioHigh"}', value: 1}
          - {labels: '{alertname="MnemologCacheHitsLow"}', value: 1}
          - {labels: '{alertname="MnemologVectorSearchSlow"}', value: 1}
          - {labels: '{alertname="MnemologErasureOpenTooLong"}', value: 1}
