# Prometheus rules for agents and consumers that run with --listen, scraped as the job `schema-cdc`.
groups:
  - name: schema-cdc
    rules:
      - alert: RelayDown
        expr: up{job="schema-cdc"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: RelayFailing
        expr: schema_cdc_failing == 1
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} keeps retrying; its /health has the cause"
      - alert: NodeSilent
        expr: min by (node) (schema_cdc_node_silence_seconds) > 120
        for: 1m
        annotations:
          summary: "{{ $labels.node }} has missed four heartbeats"
      - alert: NodeLagging
        expr: min by (node) (schema_cdc_node_lag_seconds) > 300
        for: 10m
        annotations:
          summary: "the copy of {{ $labels.node }} is more than five minutes old"
      - alert: DeadLetters
        expr: schema_cdc_dead_letters > 0
        annotations:
          summary: "events could not be applied; see `schema-cdc dlq list`"
      - alert: EventsWaiting
        expr: schema_cdc_waiting_events > 0
        for: 30m
        annotations:
          summary: "a node has a shape that no schema version has; see `schema-cdc status`"
      - alert: SchemasDoNotLoad
        expr: schema_cdc_schemas_failing == 1
        for: 5m
        annotations:
          summary: "the log of {{ $labels.instance }} names the file and line"
      - alert: AuditRepaired
        expr: increase(schema_cdc_repairs_total[1h]) > 0
        annotations:
          summary: "{{ $labels.instance }} found a table that differed from the sink, and sent it again"
