"""The `trainsize` command. Results go to standard output; progress and notes to standard error."""

import gc
import io
import os
import sys
from argparse import SUPPRESS, Action, ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn, override

from trainsize.errors import InputError

COMMAND_HELP = {
    "demo": "analyse a simulated pilot",
    "estimate": "plan a study from a pilot's files",
    "from-reported": "plan from a published AUC, with no pilot",
    "formula": "plan from a fold change, with no pilot",
    "simulate": "find the true curve of a simulated population",
    "validation-size": "size the validation of a finished model",
    "report": "query a saved result, without refitting",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class name may be unencodable
    arguments = sys.argv[1:] if argv is None else argv
    try:
        with _suspend_garbage_collection():
            values = vars(build_parser(arguments).parse_args(arguments))
            from trainsize.cli.commands import COMMANDS

            command = COMMANDS[values.pop("command")]
            if not command.trains_models:  # its time goes to imports, which leave no garbage
                command.run(values)
                return 0
        command.run(values)
    except InputError as error:
        from trainsize.cli.flags import format_error

        print(f"trainsize: {format_error(error)}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        print("trainsize: interrupted", file=sys.stderr)
        return 130
    return 0


def build_parser(arguments: Sequence[str]) -> ArgumentParser:
    """Build a parser with the flags of only the command in `arguments`.

    Declaring flags imports numpy, which `trainsize --help` and `--version` thus avoid.
    """
    parser = ArgumentParser(
        prog="trainsize", description="Would more samples give a better model, and how many?"
    )
    parser.add_argument(
        "--version",
        action=_VersionAction,
        nargs=0,
        default=SUPPRESS,
        help="show the version and exit",
    )
    subparsers = parser.add_subparsers(dest="command", required=True, parser_class=_CommandParser)
    for name, help_text in COMMAND_HELP.items():
        # An omitted flag is left out of the parsed values, so that Python's default applies.
        subparser = subparsers.add_parser(
            name, help=help_text, description=help_text, argument_default=SUPPRESS
        )
        if name in arguments[:1]:
            from trainsize.cli.commands import COMMANDS

            COMMANDS[name].add_flags(subparser)
            subparser.add_argument("--json", action="store_true", help="Print JSON, not text.")
    return parser


class _CommandParser(ArgumentParser):
    @override
    def error(self, message: str) -> NoReturn:
        """Exit with one line, since the usage text would hide `message`."""
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


class _VersionAction(Action):
    """argparse's "version" action, with the slow metadata lookup deferred until it is used."""

    @override
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata

        print(metadata.version("trainsize"))
        parser.exit()


@contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Exempt the objects that imports create from collection, both now and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
