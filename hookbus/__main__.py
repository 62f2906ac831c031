"""The `hookbus` command. An installed hook runs this file itself, with `python -I -S`, to start quickly."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main() -> None:
    arguments = sys.argv[1:]
    # A coding agent waits for `hook` at every tool call, so it must not pay for importing the rest.
    if arguments[:1] == ["hook"] and arguments[1:] and not {"-h", "--help"} & {*arguments}:
        from hookbus.adapters.hosts import hook

        status = hook.main(arguments[1:], _judge_by_fallback)
        sys.stderr.flush()
        os._exit(status)  # an orderly exit would take a sixth of the whole call

    from hookbus.cli.main import hookbus

    hookbus(prog_name="hookbus")


def _judge_by_fallback(policy: str, event: "dict[str, Any]") -> "tuple[dict[str, Any], dict[str, Any]]":
    if sys.flags.no_site:
        import site

        site.main()  # a policy needs the installed packages
    from hookbus.cli.fallback import judge

    return judge(policy, event)


if __name__ == "__main__":
    if not __package__:
        sys.path.append(os.path.dirname(os.path.dirname(__file__)))
    main()
