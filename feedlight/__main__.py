"""The entry point of the `feedlight` command."""

import errno
import sys

from feedlight.commands import parser
from feedlight.commands.arguments import resolve_paths
from feedlight.errors import get_error_message
from feedlight.utilities.imports import freeze_gc_after_imports
from feedlight.utilities.terminal import join_printable_lines


def main() -> None:
    """Run the subcommand in `sys.argv`, and report input errors without a traceback."""
    # A character that the terminal cannot encode must not crash a finished run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _run_subcommand(sys.argv[1:])
    except ValueError as error:
        if (message := get_error_message(error)) is None:
            raise
        sys.exit(join_printable_lines(f"error: {message}".splitlines()))
    except BrokenPipeError:  # for example after `| head`
        sys.exit(141)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        sys.exit(f"error: {error.strerror}. Free disk space, or use another output directory.")


def _run_subcommand(args: list[str]) -> None:
    if args[:1] == ["compare"]:
        from feedlight.compare import command

        command.main(args[1:])
    elif parser.is_standalone_command(args):
        parser.main(args)
    else:
        resolve_paths(args)  # Reports a mistyped path before torch is imported.
        with freeze_gc_after_imports():
            from feedlight.cli import FeedlightCLI
            from feedlight.utilities.warning_filters import suppress_lightning_warnings

        with suppress_lightning_warnings():
            FeedlightCLI()


if __name__ == "__main__":
    main()
