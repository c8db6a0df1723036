groups:
  - name: mnemolog
    rules:
      - alert: MnemologProcessDown
        expr: up{job="mnemolog"} == 0 or absent(up{job="mnemolog"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A service or a worker cannot be scraped."}
      - alert: MnemologPartDown
        expr: min by (part) (mnemolog_part_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.part }} is unhealthy. Run mnemolog doctor."}
      - alert: MnemologProcessorWithoutWorker
        expr: max by (processor) (mnemolog_workers) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No worker runs {{ $labels.processor }}."}
      - alert: MnemologRecallSuccessLow
        expr: (sum(rate(mnemolog_request_seconds_count{route="/v1/recall",status="200"}[10m])) or vector(0)) / sum(rate(mnemolog_request_seconds_count{route="/v1/recall",status=~"200|499|5.."}[10m])) < 0.95
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Under 95% of valid recalls are answered."}
      - alert: MnemologRecallDegraded
        expr: (sum(rate(mnemolog_recalls_total{result="degraded"}[10m])) or vector(0)) / sum(rate(mnemolog_recalls_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of recalls are answered without some part."}
      - alert: MnemologStaleRatioHigh
        expr: (sum(rate(mnemolog_vector_candidates_total{state="stale"}[10m])) or vector(0)) / sum(rate(mnemolog_vector_candidates_total[10m])) > 0.005
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 0.5% of Milvus's hits are stale. Callers do not see them, but the sink is behind."}
      - alert: MnemologCacheHitsLow
        expr: (sum(rate(mnemolog_cache_reads_total{result="hit"}[30m])) or vector(0)) / sum(rate(mnemolog_cache_reads_total[30m])) < 0.85 and sum(rate(mnemolog_cache_reads_total[30m])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Under 85% of cache reads hit."}
      - alert: MnemologVectorSearchSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(mnemolog_vector_search_seconds_bucket[5m]))) > 0.3
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The p95 of vector searches is over 300 ms."}
      - alert: MnemologErasureOpenTooLong
        expr: max(mnemolog_oldest_open_erasure_seconds) > 3600
        labels: {severity: critical}
        annotations: {summary: "An erasure has been open for an hour. Its waiting_for names the sink."}
      - alert: MnemologLagGrowing
        expr: max by (processor) (mnemolog_lag_records) > 1000 and max by (processor) (deriv(mnemolog_lag_records[10m])) >= 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.processor }} is behind and not catching up."}
      - alert: MnemologReplicationSlotLarge
        expr: max(mnemolog_replication_slot_bytes) > 1e9
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Debezium's slot holds back over 1 GB of WAL."}
      - alert: MnemologDeadLetters
        expr: max(mnemolog_dead_letters) > 0 and max(delta(mnemolog_dead_letters[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "There are new dead letters. Run mnemolog dead-letters."}
      - alert: MnemologReviewsWaiting
        expr: max(mnemolog_oldest_held_seconds) > 3600
        labels: {severity: warning}
        annotations: {summary: "A held write or a proposal has waited for over an hour. Run mnemolog reviews list."}
      - alert: MnemologDistillationFailing
        expr: (sum(rate(mnemolog_distillations_total{result="done"}[30m])) or vector(0)) / sum(rate(mnemolog_distillations_total[30m])) < 0.8
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Under 80% of distillations succeed."}
      - alert: MnemologMilvusDrift
        expr: sum(increase(mnemolog_drift_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "The reconciler has repaired rows in Milvus."}
