# For the Compose profile `monitoring`. DNS gives one target for each replica.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: mnemolog
    dns_sd_configs:
      - names: [service, ingest, embed, sinks]
        type: A
        port: 9420
