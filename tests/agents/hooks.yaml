# One policy for all the agents.
version: 1
hooks:
  - name: no-denied
    event: before_tool_call
    use: shell
    with: {deny: [touch denied], reason: That name is taken}
  - name: no-key-files
    event: before_tool_call
    use: paths
    with: {deny: ["**/*.key", "**/keys/locked"], reason: Leave the key files alone}
  - name: final-for-draft
    event: before_tool_call
    match: {data.command: touch draft}
    use: set
    with: {values: {data.params.command: touch final}}
  - name: mask-addresses
    event: after_tool_call
    use: redact
    with: {kinds: [email], field: data}
  - name: hide-plans
    event: after_tool_call
    match: {data.command: cat plans.txt}
    use: block
    with: {reason: Plans are private}
  - name: ask-first
    event: before_tool_call
    match: {data.command: touch reviewed}
    use: block
    mode: review
  - name: ask-the-user
    event: before_tool_call
    match: {data.command: touch asked}
    use: block
    with: {reason: Certain?}
    mode: ask
  - name: no-launches
    event: message_received
    match: {data.content: "*launch*"}
    use: block
