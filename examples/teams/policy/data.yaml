version: 1
owner: data team
scope: {labels.team: data}

hooks:
  - name: extract-before-load
    event: before_tool_call
    match: {data.tool: load}
    use: sequence
    with:
      require: {event: before_tool_call, match: {data.tool: extract}}
      by: data.params.table

tests:
  - name: a table is loaded only once it is extracted
    labels: {team: data}
    steps:
      - {data: {tool: load, params: {table: orders}}, expect: blocked, blocked_by: extract-before-load}
      - {data: {tool: extract, params: {table: orders}}, expect: allowed}
      - {data: {tool: load, params: {table: orders}}, expect: allowed}
