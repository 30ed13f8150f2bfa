# Prometheus alert rules for gateways that are scraped as the job `loadveil`. See docs/monitoring.md.
groups:
  - name: loadveil
    rules:
      - alert: LoadveilSilent
        expr: up{job="loadveil"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: The home may be unprotected, and a battery without a timeout may still follow its last command.

      - alert: LoadveilNoGateways
        expr: absent(up{job="loadveil"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gateway is scraped as the job loadveil
          description: None of the other Loadveil alerts can fire.

      - alert: LoadveilStoodDown
        expr: loadveil_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has stood down"
          description: The home is not protected. `loadveil events` gives the cause.

      - alert: LoadveilHandBackOwed
        expr: loadveil_hand_back_owed == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot hand the battery back"
          description: The battery may still follow its last command. Mend the link, or reset it in its own app.

      - alert: LoadveilFlashBudgetLow
        expr: loadveil_write_budget_low == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used 80% of the day's flash writes"
          description: Steering stops when they run out. Look for restarts, repeated faults or a second controller.
