"""Policies: from YAML files to handlers, and the commands that try them out.

Reading    document (YAML), format and shapes (its keys), hooks, policy_file, problems, schema
Meaning    policy (the files together: start here), team_changes, digests
Building   uses (finding a hook's code), builder
Running    sources (any HOOKS), live (reloading), registered (added over HTTP), records
Trying     checking, examples, backtest/, offline
"""
