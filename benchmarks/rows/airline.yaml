# Thirty hooks such as an airline might put on its support agent. Every call meets the first six and the
# first limit, which costs a trip to Redis.
version: 1
hooks:
  - name: who-may-what
    event: before_tool_call
    use: permission
    with:
      allow:
        "airline-*": ["get_*", "search_*", "list_*", "update_*", "*_reservation", "transfer_*", send_certificate, calculate, think]
        "finance-*": ["get_*", "refund_*"]
  - {name: no-keys, event: before_tool_call, use: redact, with: {kinds: [api_key, private_key], block: true}}
  - name: no-injected-orders
    event: before_tool_call
    use: words
    with: {words: [ignore previous instructions, system prompt, developer mode, jailbreak]}
  - {name: commands, event: before_tool_call, use: shell, with: {presets: [files, databases]}}
  - {name: files, event: before_tool_call, use: paths, with: {deny: ["**/.env", "~/.ssh/**"]}}
  - {name: sites, event: before_tool_call, use: domains, with: {allow: [example.com]}}

  - {name: no-admin-tools, event: before_tool_call, match: {data.tool: ["admin_*", "delete_*"]}, use: block}
  - {name: staging-books-nothing, event: before_tool_call, match: {labels.env: staging, data.tool: "book_*"}, use: block}
  - {name: finance-refunds, event: before_tool_call, match: {data.tool: "refund_*"}, unless: {labels.team: finance}, use: block}
  - {name: test-accounts, event: before_tool_call, match: {data.params.user_id: {regex: "^(test|demo)_"}}, use: block}
  - {name: closed-airports, event: before_tool_call, match: {data.params.destination: [ISN, PFN]}, use: block}
  - name: one-certificate
    event: before_tool_call
    match: {data.tool: book_reservation}
    when: size(data.params.payment_methods.filter(p, p.payment_id.startsWith("certificate"))) > 1
    use: block
  - {name: five-passengers, event: before_tool_call, match: {data.tool: book_reservation}, when: size(data.params.passengers) > 5, use: block}
  - {name: small-certificates, event: before_tool_call, match: {data.tool: send_certificate}, when: data.params.amount > 100, use: block}
  - {name: bags, event: before_tool_call, match: {data.tool: update_reservation_baggages}, when: data.params.total_baggages > 15, use: block}
  - {name: legs, event: before_tool_call, match: {data.tool: update_reservation_flights}, when: size(data.params.flights) > 8, use: block}
  - {name: real-routes, event: before_tool_call, match: {data.tool: "search_*"}, when: data.params.origin == data.params.destination, use: block}
  - {name: short-sums, event: before_tool_call, match: {data.tool: calculate}, when: size(data.params.expression) > 500, use: block}
  - {name: first-class, event: before_tool_call, match: {data.params.cabin: first}, use: block, mode: review}
  - {name: business-on-trial, event: before_tool_call, match: {data.params.cabin: business}, use: block, mode: shadow}
  - {name: channel, event: before_tool_call, match: {data.tool: book_reservation}, use: set, with: {values: {data.params.channel: agent}}}
  - {name: queue, event: before_tool_call, match: {data.tool: "transfer_*"}, use: set, with: {values: {data.params.queue: support}}}
  - {name: audit-changes, event: before_tool_call, match: {data.tool: ["book_*", "cancel_*", "update_*", "send_*"]}, use: audit}

  - {name: calls-a-minute, event: before_tool_call, use: rate_limit, with: {limit: 1000000, per: 1m, by: source}, priority: 10}
  - name: two-a-conversation
    event: before_tool_call
    match: {data.tool: [book_reservation, cancel_reservation]}
    use: rate_limit
    with: {limit: 2, per: 1h, by: [session, data.tool]}
    priority: 10

  - {name: secrets-in-results, event: after_tool_call, use: redact, with: {kinds: [secrets], field: data.result}}
  - {name: audit-errors, event: after_tool_call, when: has(data.error), use: audit}
  - {name: secrets-in-messages, event: message_received, use: redact, with: {kinds: [secrets]}}
  - {name: threats, event: message_received, use: words, with: {words: [lawsuit, chargeback]}, mode: review}
  - {name: audit-agents, event: "agent_*", use: audit}
