# The company's rules. The file has no scope, so they hold for every agent, and no team can loosen them.
version: 1
name: example-company
owner: platform team

# Every other file in this folder is a team's, and must have a scope.
teams:
  "*": {}
  payments: {scope: {labels.team: payments}}
  data: {scope: {labels.team: data}}

# Prompts stay out of the records.
records:
  drop: [data.content]

hooks:
  - name: no-dropping
    description: Databases are dropped by people
    event: before_tool_call
    match: {data.tool: drop_database}
    use: block
    with: {reason: Agents may not drop a database.}

  - name: scan-documents
    description: Whatever an agent fetches from outside is scanned first
    event: before_tool_call
    match: {data.tool: [crawl, extract]}
    use: scanner:scan

tests:
  - name: nobody drops a database
    data: {tool: drop_database}
    expect: blocked
    blocked_by: no-dropping
