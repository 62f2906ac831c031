"""The `shell` built-in, and the reader of shell lines that `paths` shares with it.

scanner, redirects, parser   text to syntax
powershell, cmdlets          the same for PowerShell, and its commands as POSIX ones
expansion, braces, scope     words to arguments
walker                       syntax to commands, through wrappers, runners, shells and repeaters
arguments, rules, presets    commands against a policy's rules
files, effects               the files that commands name, and what they do to them
"""

from hookbus.handlers.shell.handler import Shell

__all__ = ["Shell"]
