# Unit tests of configs/monitoring/alerts.yml, for `promtool test rules`. Each has a healthy and a faulty device.
rule_files: [../../configs/monitoring/alerts.yml]
evaluation_interval: 1m

tests:
  - name: camera out and machine down
    interval: 1m
    input_series:
      - {series: 'edge_islr_state{device="faulty", state="nobody"}', values: 1 1 0x9}
      - {series: 'edge_islr_state{device="faulty", state="no_camera"}', values: 0 0 1x9}
      - {series: 'edge_islr_state{device="replugged", state="nobody"}', values: 1 1 0 1x8}
      - {series: 'up{job="edge-islr", instance="faulty"}', values: 1 0x9}
      - {series: 'up{job="edge-islr", instance="rebooted"}', values: 1 0 0 1x7}
    promql_expr_test:
      - expr: count by (alertname, device, instance) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (alertname, device, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="EdgeIslrCameraOut", device="faulty"}', value: 1}
          - {labels: '{alertname="EdgeIslrDown", instance="faulty"}', value: 1}

  - name: restarts
    interval: 1m
    input_series:
      - {series: 'edge_islr_restarts_total{device="stage-loop", stage="capture"}', values: 0+1x10}
      - {series: 'edge_islr_start_time_seconds{device="stage-loop"}', values: 5x10}
      - {series: 'edge_islr_restarts_total{device="daemon-loop", stage="capture"}', values: 0x10}
      - {series: 'edge_islr_start_time_seconds{device="daemon-loop"}', values: 5+60x10}
      - {series: 'edge_islr_restarts_total{device="upgraded", stage="capture"}', values: 0x10}
      - {series: 'edge_islr_start_time_seconds{device="upgraded"}', values: 5x4 300x5}
    promql_expr_test:
      - expr: count by (device) (ALERTS{alertname="EdgeIslrRestarting", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{device="stage-loop"}', value: 1}
          - {labels: '{device="daemon-loop"}', value: 1}

  - name: refusals
    interval: 5m
    input_series:
      # After three hours, refusals rise from 20% to 60%.
      - {series: 'edge_islr_signs_total{device="rising", scope="context"}', values: 0+8x36 292+4x18}
      - {series: 'edge_islr_refusals_total{device="rising", scope="context", reason="hands_lost"}', values: 0+2x36 78+6x18}
      - {series: 'edge_islr_signs_total{device="steady", scope="context"}', values: 0+4x55}
      - {series: 'edge_islr_refusals_total{device="steady", scope="context", reason="hands_lost"}', values: 0+6x55}
      # Every sign is refused, but there are only 12 an hour.
      - {series: 'edge_islr_signs_total{device="quiet", scope="context"}', values: 0+1x36 36x18}
      - {series: 'edge_islr_refusals_total{device="quiet", scope="context", reason="hands_lost"}', values: 0x36 1+1x18}
    promql_expr_test:
      - expr: count by (device) (ALERTS{alertname="EdgeIslrRefusalsRising", alertstate="firing"})
        eval_time: 4h15m
        exp_samples:
          - {labels: '{device="rising"}', value: 1}
