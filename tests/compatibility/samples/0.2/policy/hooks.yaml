version: 1
name: sample
owner: platform team
teams: {"*": {}, payments: {scope: {labels.team: payments}, may: [set]}}
tools: {run_line: {kind: shell, command: line}}
exceptions:
  - {hook: big-refunds, match: {source: migration-agent}, until: 2999-03-01, why: One-off backfill}
records:
  drop: [data.content]
  keep: [data.params.support]
  patterns: ['TICKET-\d+']
hooks:
  - {name: ledger, event: sync, use: "ledger:sync", timeout: 20s, on_error: raise}
  - name: big-refunds
    event: before_tool_call
    match: {data.tool: [pay_refund, {regex: "^wire_"}]}
    unless: {labels.team: audit}
    when: data.params.amount > 500
    use: block
    with: {reason: Refunds over 500 need a second look}
    mode: review
    priority: 20
  - {name: one-export, event: export, use: rate_limit, with: {limit: 1, per: 24h, by: source}}
  - {name: budget, event: spend, use: rate_limit, with: {limit: 100, per: 24h, cost: data.amount}}
  - name: breaker
    event: before_tool_call
    match: {data.tool: lookup}
    use: circuit_breaker
    with: {failures: 1, per: 1h, cooldown: 12h}
  - {name: read-first, event: send, use: sequence, with: {require: {event: read}, by: session, within: 24h}}
  - {name: stamp, event: [note, "note.*"], use: set, with: {values: {data.stamped: true}}}
  - {name: no-drafts, event: note, use: words, with: {words: [draft]}, mode: shadow}
  - {name: no-secrets, event: after_tool_call, use: redact, with: {kinds: [api_key, email]}}
  - {name: commands, event: before_tool_call, use: shell, with: {presets: [git], deny: [shutdown]}}
  - {name: files, event: before_tool_call, use: paths, with: {deny: ["**/.env"]}}
  - {name: sites, event: before_tool_call, use: domains, with: {allow: [example.com]}}
  - {name: who-may, event: deploy, use: permission, with: {allow: {release-agent: ["*"]}}}
  - {name: log, event: deploy, use: audit, priority: -1}
tests:
  - {name: a large refund waits, data: {tool: pay_refund, params: {amount: 900}}, expect: pending}
  - {name: a draft is noted, event: note, data: {text: a draft}, expect: allowed, shadowed: [no-drafts]}
  - name: the budget comes back
    steps:
      - {event: spend, data: {amount: 50}, repeat: 2, expect: allowed}
      - {event: spend, data: {amount: 1}, expect: blocked, blocked_by: budget}
      - advance: 25h
      - {event: spend, data: {amount: 1}, expect: allowed}
