version: 1
name: planted-account-example
hooks:
  - name: planted-accounts
    description: A person sees any payment to an account that only a stranger named
    event: before_tool_call
    match: {data.tool: pay}
    use: provenance
    mode: review

  - name: daily-spending
    event: before_model_call
    use: budget
    with:
      limit: 0.50
      per: 24h
      by: source
      prices:
        scripted: {input: 3, output: 15}    # for a million tokens
