# For the metrics that nodehooks-metrics.timer writes every five minutes. Each `for` spans at least two checks.
groups:
  - name: nodehooks
    rules:
      - alert: NodehooksDaemonDown
        expr: sum without (state) (nodehooks_daemon_state{state=~"down|crash-looping|not-answering"}) > 0
        for: 7m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.component }} is down on {{ $labels.instance }}"
          description: Run `nodehooks check` there for the cause.

      - alert: NodehooksNodeNotReady
        expr: nodehooks_node_condition{condition="Ready"} == 0
        for: 7m
        labels:
          severity: critical
        annotations:
          summary: "The Node of {{ $labels.instance }} is NotReady or missing"
          description: Run `nodehooks check` there for the cause.

      - alert: NodehooksNextStartFails
        expr: nodehooks_fatal_findings > 0
        for: 7m
        labels:
          severity: critical
        annotations:
          summary: "A daemon on {{ $labels.instance }} cannot start on its present settings"
          description: Run `nodehooks check` there before anything restarts.

      - alert: NodehooksFinding
        expr: sum without (status) (nodehooks_findings{status=~"fixable|manual"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.fix }} has a finding on {{ $labels.instance }}"
          description: Run `nodehooks check` there for what to do.

      - alert: NodehooksEditTakenBack
        expr: time() - nodehooks_unattended_revert_timestamp_seconds < 86400
        for: 7m
        labels:
          severity: warning
        annotations:
          summary: "An edit to {{ $labels.setting }} on {{ $labels.instance }} was taken back unattended"
          description: Run `nodehooks history {{ $labels.change }}` there to see it.

      - alert: NodehooksRestartPending
        expr: nodehooks_pending_restarts > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "A change on {{ $labels.instance }} is not in force yet"
          description: Run `nodehooks repair` there to finish the restart.

      - alert: NodehooksCertificateExpiry
        expr: nodehooks_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 7m
        labels:
          severity: warning
        annotations:
          summary: "A certificate on {{ $labels.instance }} has less than 14 days left"
          description: Run `nodehooks check` there to see which.

      - alert: NodehooksCheckFailing
        expr: nodehooks_check_success == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "nodehooks cannot check {{ $labels.instance }}"
          description: Run `nodehooks check` there for the error. Until then the other alerts are blind.

      - alert: NodehooksMetricsStale
        expr: time() - nodehooks_check_timestamp_seconds > 30 * 60
        for: 7m
        labels:
          severity: warning
        annotations:
          summary: "The nodehooks metrics of {{ $labels.instance }} are over 30 minutes old"
          description: See `systemctl status nodehooks-metrics.timer nodehooks-metrics.service` there.
