# promtool test rules hooks/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a dead daemon alerts though its state changes, and one that was stopped does not
    interval: 1m
    input_series:
      - {series: 'nodehooks_daemon_state{instance="w1", component="kubelet", state="down"}', values: 1x4 0x10}
      - {series: 'nodehooks_daemon_state{instance="w1", component="kubelet", state="crash-looping"}', values: 0x4 1x10}
      - {series: 'nodehooks_daemon_state{instance="w2", component="kubelet", state="stopped"}', values: 1x15}
      - {series: 'nodehooks_daemon_state{instance="w2", component="kubelet", state="down"}', values: 0x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: NodehooksDaemonDown, exp_alerts: []}
      - eval_time: 8m
        alertname: NodehooksDaemonDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: w1, component: kubelet}
            exp_annotations:
              summary: kubelet is down on w1
              description: Run `nodehooks check` there for the cause.

  - name: a fatal finding alerts unless the next check finds it gone
    interval: 1m
    input_series:
      - {series: 'nodehooks_fatal_findings{instance="w1"}', values: 1x10}
      - {series: 'nodehooks_fatal_findings{instance="w2"}', values: 1x5 0x5}
    alert_rule_test:
      - eval_time: 8m
        alertname: NodehooksNextStartFails
        exp_alerts:
          - exp_labels: {severity: critical, instance: w1}
            exp_annotations:
              summary: A daemon on w1 cannot start on its present settings
              description: Run `nodehooks check` there before anything restarts.

  - name: a finding alerts, and a note does not
    interval: 1m
    input_series:
      - {series: 'nodehooks_findings{instance="w1", fix="node-name", status="fixable"}', values: 1x40}
      - {series: 'nodehooks_findings{instance="w1", fix="certificates", status="manual"}', values: 0x40}
      - {series: 'nodehooks_findings{instance="w1", fix="certificates", status="note"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: NodehooksFinding, exp_alerts: []}
      - eval_time: 35m
        alertname: NodehooksFinding
        exp_alerts:
          - exp_labels: {severity: warning, instance: w1, fix: node-name}
            exp_annotations:
              summary: node-name has a finding on w1
              description: Run `nodehooks check` there for what to do.

  - name: a restart may be pending for an hour
    interval: 1m
    input_series:
      - {series: 'nodehooks_pending_restarts{instance="w1"}', values: 1x70}
      - {series: 'nodehooks_pending_restarts{instance="w2"}', values: 1x50 0x20}
    alert_rule_test:
      - eval_time: 65m
        alertname: NodehooksRestartPending
        exp_alerts:
          - exp_labels: {severity: warning, instance: w1}
            exp_annotations:
              summary: A change on w1 is not in force yet
              description: Run `nodehooks repair` there to finish the restart.

  - name: a certificate alerts with 13 days left, and not with 15
    interval: 1m
    input_series:
      - {series: 'nodehooks_certificate_expiry_timestamp_seconds{instance="w1"}', values: 1123200x10}
      - {series: 'nodehooks_certificate_expiry_timestamp_seconds{instance="w2"}', values: 1296000x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: NodehooksCertificateExpiry
        exp_alerts:
          - exp_labels: {severity: warning, instance: w1}
            exp_annotations:
              summary: A certificate on w1 has less than 14 days left
              description: Run `nodehooks check` there to see which.

  - name: a check that keeps failing alerts
    interval: 1m
    input_series:
      - {series: 'nodehooks_check_success{instance="w1"}', values: 0x20}
      - {series: 'nodehooks_check_success{instance="w2"}', values: 0x5 1x15}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodehooksCheckFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: w1}
            exp_annotations:
              summary: nodehooks cannot check w1
              description: Run `nodehooks check` there for the error. Until then the other alerts are blind.

  - name: a file that is no longer written alerts
    interval: 1m
    input_series:
      - {series: 'nodehooks_check_timestamp_seconds{instance="w1"}', values: 0x45}
      - {series: 'nodehooks_check_timestamp_seconds{instance="w2"}', values: 0+60x45}
    alert_rule_test:
      - {eval_time: 30m, alertname: NodehooksMetricsStale, exp_alerts: []}
      - eval_time: 40m
        alertname: NodehooksMetricsStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: w1}
            exp_annotations:
              summary: The nodehooks metrics of w1 are over 30 minutes old
              description: See `systemctl status nodehooks-metrics.timer nodehooks-metrics.service` there.

  - name: an edit that was taken back alerts for a day
    interval: 1m
    input_series:
      - series: 'nodehooks_unattended_revert_timestamp_seconds{instance="w1", change="3", setting="--max-pods"}'
        values: 0x1600
    alert_rule_test:
      - {eval_time: 25h, alertname: NodehooksEditTakenBack, exp_alerts: []}
      - eval_time: 8m
        alertname: NodehooksEditTakenBack
        exp_alerts:
          - exp_labels: {severity: warning, instance: w1, change: "3", setting: --max-pods}
            exp_annotations:
              summary: An edit to --max-pods on w1 was taken back unattended
              description: Run `nodehooks history 3` there to see it.

  - name: a Node that stays NotReady alerts, and one that has just joined does not
    interval: 1m
    input_series:
      - {series: 'nodehooks_node_condition{instance="w1", condition="Ready"}', values: 0x10}
      - {series: 'nodehooks_node_condition{instance="w2", condition="Ready"}', values: 0x4 1x6}
      - {series: 'nodehooks_node_condition{instance="w2", condition="DiskPressure"}', values: 0x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: NodehooksNodeNotReady
        exp_alerts:
          - exp_labels: {severity: critical, instance: w1, condition: Ready}
            exp_annotations:
              summary: The Node of w1 is NotReady or missing
              description: Run `nodehooks check` there for the cause.
