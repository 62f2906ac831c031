# Rules for coding agents: guardrails against mistakes, not a sandbox.
# After a change, run `hookbus check` and `hookbus test`. Running workers pick it up by themselves.
version: 1
hooks:
  # What nobody would approve: wiping a home or the project, or printing a token.
  - name: forbidden-commands
    event: before_tool_call
    use: shell
    with:
      presets: [wipes, tokens]
      judge: loss
      unreadable: allow  # destructive-commands asks about those

  # An agent must not loosen its own rules, approve its own calls or take the hook out.
  - name: hookbus-commands
    event: before_tool_call
    use: shell
    with: {presets: [guard], unreadable: allow}

  # What a person might well approve. `judge: loss` lets an agent delete and undo its own work.
  - name: destructive-commands
    event: before_tool_call
    use: shell
    mode: ask
    with:
      presets: [git, files, databases, containers, cloud, packages, code_hosts, secret_stores, backups,
                storage, search, messaging, feature_flags, dns, system, guard]
      judge: loss
      unreadable: lenient
      # Commands that need no question here, such as `docker compose down -v` or `rm -rf out`.
      except: []

  # Files that are off limits, whether a tool opens them or a shell command names them.
  - name: protected-files
    event: before_tool_call
    use: paths
    with:
      # A command may use these, and not show, copy or change them. A glob that starts with ! is an exception.
      credentials:
        - "**/{.env,.env.*,*.env,.netrc,.pgpass,.git-credentials,id_rsa,id_ecdsa,id_ed25519}"
        - "!**/{.env,*.env,.env.*}.{example,sample,template,tmpl,tpl,dist,defaults,schema}"
        - "!**/{*example,*sample,*template,process,import.meta,* *}.env"
        - "!**/.env.{example.*,d.ts}"
        - "~/{.ssh,.aws,.azure,.gnupg,.kube,.config/gcloud,.config/gh,.config/glab-cli}/**"
        - "!~/.ssh/{*.pub,config,known_hosts*,authorized_keys}"
        - "~/{.npmrc,.pypirc,.docker/config.json,.cargo/credentials*,.gem/credentials,.vault-token,.my.cnf}"
        - "~/{.terraform.d/credentials*,.m2/settings-security.xml,.cache/huggingface/token}"
        - "~/{.s3cfg,.boto,.databrickscfg,.fly/config.yml,.oci/*.pem,.pulumi/credentials.json,.composer/auth.json}"
        - "~/.config/{git/credentials,rclone/rclone.conf,doctl/config.yaml,containers/auth.json,sops/age/**}"
        - "**/{.dev.vars,config/master.key,config/credentials/*.key}"
        - "{/etc/shadow,/proc/*/environ,/var/run/secrets/**/token}"
        # The coding agents' own logins.
        - "~/{.claude.json,.claude/.credentials.json,.codex/auth.json,.codex/.credentials.json}"
        - "~/{.gemini,.qwen}/{*oauth*.json,*credentials.json}"
        - "~/{.config/github-copilot/*.json,.config/cursor/auth.json,.local/share/opencode/*auth.json}"
        # hookbus's own files, and the settings that hook it into each agent. They can hold tokens.
        - "~/{.config,.local/state}/hookbus/**"
        - "**/{.claude/settings*.json,.gemini/settings.json,.qwen/settings.json,.codex/hooks.json,.codex/config.toml}"
        - "~/{.claude/remote-settings.json,.gemini/trustedFolders.json}"
        - "**/.copilot/{hooks/**,config.json,settings.json}"
      # This policy, the settings that a repository shares, and what lets someone log in.
      read_only:
        - "./hooks.yaml"
        - "**/{.github/hooks/**,.github/copilot/settings*.json,.cursor/hooks.json}"
        - "**/{.opencode,opencode}/plugin*/hookbus*"
        - "~/.ssh/{*.pub,config,authorized_keys}"
        - "/etc/{passwd,sudoers,sudoers.d/**}"
        - "/etc/{hookbus,claude-code,codex,gemini-cli,qwen-code,opencode,cursor,github-copilot}/**"
        - "/Library/Application Support/{hookbus,ClaudeCode,GeminiCli,QwenCode,opencode,Cursor}/**"
      # `cp .env.example .env` is fine while there is no .env to overwrite.
      templates: ["**/{.env,*.env,.env.*,env}.{example,sample,template,dist}", "**/*{example,sample}.env"]
      judge: loss
      unreadable: allow

  # Keys stay out of commands, files and requests, and secrets in a tool's output never reach the model.
  - name: secrets-in-calls
    event: before_tool_call
    use: redact
    with: {kinds: [api_key, private_key], block: true, evidence: true, removals: allow}
  - name: secrets-in-results
    event: after_tool_call
    use: redact
    with: {kinds: [secrets], evidence: true, field: [data.result, data.error]}

  # The model sees a tag in place of a secret. Writing that tag back would destroy the secret.
  - name: tags-in-calls
    event: before_tool_call
    unless: {data.kind: read}
    use: redact
    with: {kinds: [secrets], block: tags}

tests:
  - name: everyday work goes through
    data: {kind: shell, command: git status && npm test, cwd: /home/dev/shop, home: /home/dev}
    expect: allowed
  - name: a hard reset needs a yes
    data: {kind: shell, command: git reset --hard HEAD~3, cwd: /home/dev/shop, home: /home/dev}
    expect: pending
    blocked_by: destructive-commands
  - name: the home folder stays
    data: {kind: shell, command: rm -rf build && rm -rf ~, cwd: /home/dev/shop, home: /home/dev}
    expect: blocked
    blocked_by: forbidden-commands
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
