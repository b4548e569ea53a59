# Alert rules for Prometheus. List this file under rule_files in prometheus.yml. docs/monitoring.md explains each alert.
groups:
  - name: balefs
    rules:
      # All the nodes that mount a dataset find the same stale pack, so there is one alert for each source. The wait gives
      # --auto-pack or a timer the chance to repack first.
      - alert: BalefsPackStale
        expr: count by (source) (balefs_pack_stale == 1)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The pack of {{ $labels.source }} no longer matches its source.
          description: >-
            The data is right, but the shared filesystem is asked about each changed file. Run balefs pack on that
            source. Mounts affected: {{ $value }}.

      # A mount notices a stall only when it checks something that it has cached. The second condition finds the other
      # stalls: some call has been waiting at every scrape, and no call at all has returned.
      - alert: BalefsSourceStalled
        expr: |
          balefs_source_stalled == 1
          or (
            min_over_time(balefs_source_waiting[2m]) == 1
            and sum without (call) (increase(balefs_source_calls_total[2m])) == 0
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The shared filesystem under {{ $labels.mountpoint }} on {{ $labels.instance }} does not answer.
          description: >-
            Readers get what is cached, and wait for anything else. Look at the shared filesystem. The mount recovers
            when it does.

      # The subtraction gives an exact count, whereas increase() extrapolates. The counter outlives each daemon, and goes
      # back to 0 only with a new mount.
      - alert: BalefsDaemonRestarted
        expr: balefs_restarts_total - min_over_time(balefs_restarts_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: The daemon of {{ $labels.mountpoint }} on {{ $labels.instance }} was restarted.
          description: Unless someone ran balefs restart, the daemon crashed or was stuck. Its log gives the cause.

      - alert: BalefsDaemonRestartsOften
        expr: balefs_restarts_total - min_over_time(balefs_restarts_total[1h]) >= 3
        labels:
          severity: critical
        annotations:
          summary: The daemon of {{ $labels.mountpoint }} on {{ $labels.instance }} was restarted {{ $value }} times in an hour.
          description: Readers pause at each restart, and writers get EIO. The daemon's log gives the cause.
