"""Policies: from YAML files to handlers, and the commands that try them out.

Reading    document (YAML), format and shapes (its keys), options, hooks, policy_file, problems, schema
Meaning    policy (the files together), teams and team_changes, exceptions, tools, digests
Building   uses, builder, loader (in one process)
Workers    sources (any HOOKS), live (reloading), registered, records
Trying     checking, examples, explaining, backtest/, offline
"""
