# Rules for coding agents: guardrails against mistakes, not a sandbox.
# After a change, run `hookbus check` and `hookbus test`. Running workers pick it up by themselves.
version: 1
hooks:
  # Commands that destroy work or data. With `mode: review`, a person decides instead.
  - name: destructive-commands
    event: before_tool_call
    use: shell
    with:
      presets: [git, files, databases, containers, cloud]

  # Files that are off limits, whether a tool opens them or a shell command names them.
  - name: protected-files
    event: before_tool_call
    use: paths
    with:
      deny:
        # Credentials. A glob that starts with ! is an exception.
        - "**/{.env,.env.*,.netrc,.pgpass,.git-credentials}"
        - "!**/.env.{example,sample,template}"
        - "~/{.ssh,.aws,.azure,.gnupg,.kube,.config/gcloud,.config/gh}/**"
        - "~/{.npmrc,.pypirc,.docker/config.json}"
        # hookbus's own files, and the settings that hook it into each agent. They can hold tokens.
        - "~/{.config,.local/state}/hookbus/**"
        - "**/{.claude/settings*.json,.gemini/settings.json,.codex/hooks.json,.codex/config.toml}"
        - "**/.copilot/{hooks/**,config.json,settings.json}"
      # This policy, and the settings that a repository shares, may be read but not changed.
      read_only:
        - "**/hooks.yaml"
        - "**/.github/{hooks/**,copilot/settings*.json}"
      # `cp .env.example .env` is fine while there is no .env to overwrite.
      templates: ["**/.env.{example,sample,template}"]

  # Keys stay out of commands, files and requests, and secrets in a tool's output never reach the model.
  - name: secrets-in-calls
    event: before_tool_call
    use: redact
    with: {kinds: [api_key, private_key], block: true}
  - name: secrets-in-results
    event: after_tool_call
    use: redact
    with: {kinds: [secrets], field: [data.result, data.error]}

  # An agent must not loosen its own rules, approve its own calls or take the hook out.
  - name: hookbus-commands
    event: before_tool_call
    use: shell
    with:
      deny:
        - hookbus {init,up,worker,gateway,install,uninstall,token,freeze,unfreeze,limits}
        - hookbus reviews {approve,reject}
        - hookbus dlq {retry,drop}
        - hookbus archive --retention

tests:
  - name: everyday work goes through
    data: {kind: shell, command: git status && npm test, cwd: /home/dev/shop, home: /home/dev}
    expect: allowed
  - name: no hard reset
    data: {kind: shell, command: git reset --hard HEAD~3, cwd: /home/dev/shop, home: /home/dev}
    expect: blocked
    blocked_by: destructive-commands
  - name: no reading keys
    data: {kind: read, paths: [../.ssh/id_ed25519], cwd: /home/dev/shop, home: /home/dev}
    expect: blocked
    blocked_by: protected-files
  - name: the policy may be read
    data: {kind: shell, command: cat hooks.yaml, cwd: /home/dev/shop, home: /home/dev}
    expect: allowed
  - name: no approving its own calls
    data: {kind: shell, command: hookbus reviews approve 42, cwd: /home/dev/shop, home: /home/dev}
    expect: blocked
    blocked_by: hookbus-commands
  - name: passwords do not reach the model
    event: after_tool_call
    data: {result: "postgres://app:x7Kq2mVw9@db/shop"}
    expect: allowed
    match: {data.result: "postgres://app:[*]@db/shop"}
