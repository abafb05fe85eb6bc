# Example alerts. The times suit healer's default interval of one minute.
groups:
  - name: healer
    rules:
      - alert: HealerIsBlind
        expr: |
          absent(healer_last_pass_timestamp_seconds)
          or time() - healer_last_pass_timestamp_seconds > 300
          or healer_unread_sources{source="collector"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: healer is blind
          description: >-
            healer is not running, or cannot read the collector, so its silence means nothing.
            See `systemctl status healer` and `healer doctor`.

      - alert: HealerIsPartlyBlind
        expr: |
          time() - healer_last_complete_pass_timestamp_seconds > 1800
          and ignoring (source) healer_unread_sources{source="collector"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No pass has read every source for 30 minutes
          description: "`healer report` names what cannot be read."

      - alert: HealerFindsSomethingCritical
        expr: healer_findings_by_severity{severity="critical"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A finding that the policies call critical has lasted
          description: "`healer check` names it, and `healer report` says why."

      - alert: HealerIncidentStaysOpen
        expr: healer_open_incidents > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} has had open incidents for an hour"
          description: "`healer report` says why, and what blocks a cure."

      - alert: HealerCoresAreStuck
        expr: |
          sum without (state) (healer_cores{state="stuck"})
          / sum without (state) (healer_cores) > 0.1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the pool's cores are stuck"

      # The second half is for a failure that comes before the first scrape.
      - alert: HealerActionsFail
        expr: |
          increase(healer_actions_total{outcome="failed"}[30m]) > 0
          or (healer_actions_total{outcome="failed"} > 0
              unless last_over_time(healer_actions_total{outcome="failed"}[1d] offset 30m))
        labels: {severity: warning}
        annotations:
          summary: "healer's {{ $labels.action }} failed"
          description: See `healer audit` and `healer doctor`.

      - alert: HealerIsNotAuthorized
        expr: healer_decisions{reason="not-authorized"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "healer lacks the right to {{ $labels.action }}"
          description: "`healer doctor` names the right and the fix."

      - alert: HealerTokenExpiresSoon
        expr: healer_token_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: healer's token expires within two weeks
          description: "`healer doctor` says how to make a new one."

      - alert: HealerReloadFailed
        expr: healer_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: healer runs on its old settings, and would not start on the new ones
          description: See `journalctl -u healer`.

      - alert: HealerNoticesAreLate
        expr: healer_undelivered_notices > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A receiver does not take healer's notices

      - alert: HealerNoticesAreLost
        expr: |
          increase(healer_dropped_notices_total[30m]) > 0
          or (healer_dropped_notices_total > 0
              unless last_over_time(healer_dropped_notices_total[1d] offset 30m))
        labels: {severity: warning}
        annotations:
          summary: A receiver will never get some of healer's notices
          description: "`healer audit` says which, and why."

      - alert: HealerLeftPaused
        expr: healer_paused == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: healer has been paused for a day

      # With several pools in one Prometheus, group by the label that tells them apart.
      - alert: HealerHasNoLeader
        expr: min(healer_standby) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Every healer stands by, so none acts
          description: "`healer doctor` on each central manager says why."
