# Prometheus alert rules for edge-islr. docs/fleet.md explains the metrics.

groups:
  - name: edge-islr
    rules:
      - alert: EdgeIslrDown
        expr: up{job="edge-islr"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: Check its power and network, and then `journalctl -u 'edge-islr*'`.

      # A camera that keeps failing passes through several states, so the rule tests for the working ones.
      - alert: EdgeIslrCameraOut
        expr: sum without (state) (edge_islr_state{state=~"nobody|resting|signing|badly_framed|waiting"}) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.device }} gets no frames from its camera."
          description: "`edge-islr status` on that machine gives the cause."

      - alert: EdgeIslrRestarting
        expr: >-
          sum without (stage) (increase(edge_islr_restarts_total[15m]))
          + changes(edge_islr_start_time_seconds[15m]) >= 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} or its stages keep restarting."
          description: "`journalctl -u 'edge-islr*'` on that machine gives the cause."

      - record: edge_islr:refusals:increase1h
        expr: sum without (reason) (increase(edge_islr_refusals_total[1h]))

      - record: edge_islr:decisions:increase1h
        expr: edge_islr:refusals:increase1h + increase(edge_islr_signs_total[1h])

      # Refusal rates depend on the vocabulary and the site, so each device is compared with its own past week.
      - alert: EdgeIslrRefusalsRising
        expr: >-
          edge_islr:refusals:increase1h / (edge_islr:decisions:increase1h >= 20)
          - sum_over_time(edge_islr:refusals:increase1h[7d] offset 1h)
          / sum_over_time(edge_islr:decisions:increase1h[7d] offset 1h)
          > 0.2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} refuses more signs than usual."
          description: Look at its refusal reasons and framing. The camera, the light or the model may have changed.
