version: 1
owner: payments team
scope: {labels.team: payments}
hooks:
  - name: wires
    description: Finance sees every wire
    event: wire
    use: block
    mode: ask
    reviewers: {labels.team: finance}
