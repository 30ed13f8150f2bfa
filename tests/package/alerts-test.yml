# For `promtool test rules`: each alert fires for the gateway in trouble, and not for one that recovers in time.
rule_files: [../../systemd/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="loadveil", instance="gone"}', values: 1 0x20}
      - {series: 'up{job="loadveil", instance="rebooted"}', values: 1 0 0 0 1x20}
      - {series: 'up{job="printer", instance="other"}', values: 0x20}
      - {series: 'loadveil_healthy{instance="faulty"}', values: 1 0x20}
      - {series: 'loadveil_healthy{instance="power-cut"}', values: 1 0x7 1x20}
      - {series: 'loadveil_hand_back_owed{instance="cut-off"}', values: 0 1x20}
      - {series: 'loadveil_hand_back_owed{instance="slow"}', values: 0 1 0x20}
      - {series: 'loadveil_write_budget_low{instance="busy"}', values: 0 1x20}
      - {series: 'loadveil_write_budget_low{instance="calm"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (count_over_time(ALERTS{alertstate="firing"}[20m]))
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="LoadveilSilent", instance="gone"}', value: 1}
          - {labels: '{alertname="LoadveilStoodDown", instance="faulty"}', value: 1}
          - {labels: '{alertname="LoadveilHandBackOwed", instance="cut-off"}', value: 1}
          - {labels: '{alertname="LoadveilFlashBudgetLow", instance="busy"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'up{job="misspelt", instance="a"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="LoadveilNoGateways"}', value: 1}
