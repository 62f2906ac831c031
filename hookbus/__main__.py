"""The `hookbus` command."""

import sys


def main() -> None:
    arguments = sys.argv[1:]
    # A coding agent waits for `hook` at every tool call, so it must not pay for importing the rest.
    if arguments[:1] == ["hook"] and arguments[1:] and not {"-h", "--help"} & {*arguments}:
        from hookbus.adapters.hosts import hook

        sys.exit(hook.main(arguments[1:]))

    from hookbus.cli.main import hookbus

    hookbus(prog_name="hookbus")


if __name__ == "__main__":
    main()
