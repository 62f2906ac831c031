version: 1
owner: payments team
scope: {labels.team: payments}

hooks:
  - name: big-refunds
    description: Finance sees refunds over 500
    event: before_tool_call
    match: {data.tool: pay_refund}
    when: data.params.amount > 500
    use: block
    with: {reason: A refund over 500 needs a second look.}
    mode: review
    reviewers: {labels.team: finance}

exceptions:
  - {hook: big-refunds, match: {source: migration-agent}, until: 2035-03-01, why: Backfill of old refunds}

tests:
  - name: a big refund waits for finance
    labels: {team: payments}
    data: {tool: pay_refund, params: {amount: 900}}
    expect: pending
    blocked_by: big-refunds
