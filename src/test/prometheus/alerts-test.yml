# Unit tests of the alert rules, for promtool test rules. Each series has one value a minute.
rule_files:
  - ../../../monitoring/balefs-alerts.yml

tests:
  - name: a pack that stays stale gives one alert for all its mounts, until it is replaced
    interval: 1m
    input_series:
      - { series: 'balefs_pack_stale{instance="a", mountpoint="/mnt", source="/data"}', values: 0x4 1x24 0x10 }
      - { series: 'balefs_pack_stale{instance="b", mountpoint="/data", source="/data"}', values: 0x4 1x24 0x10 }
      - { series: 'balefs_pack_stale{instance="c", mountpoint="/fresh", source="/fresh"}', values: 0x40 }
      - { series: 'balefs_pack_stale{instance="c", mountpoint="/repacked", source="/repacked"}', values: 0x14 1x9 0x15 }
    alert_rule_test:
      - { alertname: BalefsPackStale, eval_time: 19m, exp_alerts: [] }
      - alertname: BalefsPackStale
        eval_time: 24m
        exp_alerts:
          - exp_labels: { severity: warning, source: /data }
            exp_annotations:
              summary: The pack of /data no longer matches its source.
              description: >-
                The data is right, but the shared filesystem is asked about each changed file. Run balefs pack on that
                source. Mounts affected: 2.
      - { alertname: BalefsPackStale, eval_time: 31m, exp_alerts: [] }

  - name: a stall that the mount has noticed fires once it has lasted two minutes
    interval: 1m
    input_series:
      - { series: 'balefs_source_stalled{instance="a", mountpoint="/data"}', values: 0 1 0 0 1x5 0x5 }
    alert_rule_test:
      - { alertname: BalefsSourceStalled, eval_time: 1m, exp_alerts: [] }
      - { alertname: BalefsSourceStalled, eval_time: 5m, exp_alerts: [] }
      - alertname: BalefsSourceStalled
        eval_time: 6m
        exp_alerts: &stalled
          - exp_labels: { severity: critical, instance: a, mountpoint: /data }
            exp_annotations:
              summary: The shared filesystem under /data on a does not answer.
              description: >-
                Readers get what is cached, and wait for anything else. Look at the shared filesystem. The mount recovers
                when it does.
      - { alertname: BalefsSourceStalled, eval_time: 10m, exp_alerts: [] }

  - name: a call that never returns is a stall, but a busy or an idle mount is not
    interval: 1m
    input_series:
      - { series: 'balefs_source_stalled{instance="a", mountpoint="/data"}', values: 0x15 }
      - { series: 'balefs_source_waiting{instance="a", mountpoint="/data"}', values: 1x10 0x5 }
      - { series: 'balefs_source_calls_total{instance="a", mountpoint="/data", call="read"}', values: 0+100x3 300x6 301x5 }
      - { series: 'balefs_source_waiting{instance="busy", mountpoint="/data"}', values: 1x15 }
      - { series: 'balefs_source_calls_total{instance="busy", mountpoint="/data", call="read"}', values: 0+100x15 }
      - { series: 'balefs_source_calls_total{instance="busy", mountpoint="/data", call="write"}', values: 0x15 }
      - { series: 'balefs_source_waiting{instance="idle", mountpoint="/data"}', values: 0x15 }
      - { series: 'balefs_source_calls_total{instance="idle", mountpoint="/data", call="read"}', values: 300x15 }
    alert_rule_test:
      - { alertname: BalefsSourceStalled, eval_time: 5m, exp_alerts: [] }
      - { alertname: BalefsSourceStalled, eval_time: 8m, exp_alerts: *stalled }
      - { alertname: BalefsSourceStalled, eval_time: 11m, exp_alerts: [] }

  - name: a restart is reported for a while, but an old restart or a new mount is not
    interval: 1m
    input_series:
      - { series: 'balefs_restarts_total{instance="a", mountpoint="/data"}', values: 0x4 stale 1x30 }
      - { series: 'balefs_restarts_total{instance="long-ago", mountpoint="/data"}', values: 7x36 }
      - { series: 'balefs_restarts_total{instance="mounted-again", mountpoint="/data"}', values: 7x4 0x31 }
    alert_rule_test:
      - { alertname: BalefsDaemonRestarted, eval_time: 4m, exp_alerts: [] }
      - alertname: BalefsDaemonRestarted
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, mountpoint: /data }
            exp_annotations:
              summary: The daemon of /data on a was restarted.
              description: Unless someone ran balefs restart, the daemon crashed or was stuck. Its log gives the cause.
      - { alertname: BalefsDaemonRestarted, eval_time: 25m, exp_alerts: [] }
      - { alertname: BalefsDaemonRestartsOften, eval_time: 6m, exp_alerts: [] }

  - name: three restarts are too many within an hour, but not within a longer time
    interval: 1m
    input_series:
      - { series: 'balefs_restarts_total{instance="a", mountpoint="/data"}', values: 0x9 2x9 3x100 }
      - { series: 'balefs_restarts_total{instance="seldom", mountpoint="/data"}', values: 0x9 1x39 2x39 3x30 }
    alert_rule_test:
      - { alertname: BalefsDaemonRestartsOften, eval_time: 19m, exp_alerts: [] }
      - alertname: BalefsDaemonRestartsOften
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, mountpoint: /data }
            exp_annotations:
              summary: The daemon of /data on a was restarted 3 times in an hour.
              description: Readers pause at each restart, and writers get EIO. The daemon's log gives the cause.
      - { alertname: BalefsDaemonRestartsOften, eval_time: 95m, exp_alerts: [] }
