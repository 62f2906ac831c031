# The policy that the workers enforce under faults. workload.py states the same rules for the checker.
version: 1
hooks:
  - name: no-drops
    event: before_tool_call
    match: {data.tool: "drop_*"}
    use: block
    priority: 10

  - name: budget
    event: before_tool_call
    match: {data.tool: pay}
    use: rate_limit
    with: {limit: 200, per: 24h, by: data.params.account, cost: data.params.amount}
    priority: 20

  # These two come after the budget, which then has charges to give back.
  - name: mishaps
    event: before_tool_call
    use: mishaps:act_out
    priority: 30

  - name: currencies
    event: before_tool_call
    match: {data.tool: pay}
    when: data.params.currency != "EUR"
    use: block
    priority: 40
