version: 1
hooks:
  - name: no-shell
    event: before_tool_call
    match: {data.tool: shell}
    use: block
    with: {reason: No shell here}
  - name: refunds
    event: before_tool_call
    match: {data.tool: refund}
    use: block
    mode: review
    with: {reason: Refunds need a second look}
  - name: wires
    event: wire*
    use: block
    mode: review
    reviewers: {labels.team: finance}
  - name: abroad
    event: wire_abroad
    use: block
    mode: review
    reviewers: {source: "legal-*"}
  - name: questions
    event: [question, wire_question]
    use: block
    mode: ask
  - name: stamp
    event: stamp
    use: set
    with: {values: {data.stamped: true}}
  - name: gate
    event: gate
    use: gateway_handlers:wait_for_file
    timeout: 60s
  - name: broken
    event: broken
    use: gateway_handlers:need_file
