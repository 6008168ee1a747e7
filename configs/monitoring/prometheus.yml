# Scrapes a fleet:  prometheus --config.file=prometheus.yml
# Each daemon needs `web.metrics_address` in its config. See docs/fleet.md.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: edge-islr
    static_configs:
      # One target for each camera.
      - targets: [kiosk-1:5581, kiosk-2:5581, kiosk-3:5581]

# Without an Alertmanager, alerts appear only on Prometheus's own page.
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: [localhost:9093]
