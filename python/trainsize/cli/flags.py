"""Declared options as flags: their spelling, parsing and help, and their markup in messages."""

import re
from argparse import ArgumentTypeError, _ActionsContainer
from functools import partial
from typing import Any

from trainsize.arguments import Option, OptionGroup
from trainsize.errors import InputError, format_names
from trainsize.options import CALLS, FILES

# The flags that differ from their option's name.
FLAGS = {
    "covariates": "--covariate",
    "fold_changes": "--fold-change",
    "n_bootstraps": "--bootstraps",
    "n_jobs": "--jobs",
    "n_repeats": "--repeats",
    "prevalences": "--prevalence",
    "rng": "--seed",
}
FLAG_ALIASES = {"sizes": ["--size"]}
# These take several values after one flag. Other lists repeat the flag, and so may precede a file.
SPACE_SEPARATED = ("at", "class_shares", "sizes")
NUMBER_EXAMPLES = {"number": "a number such as 0.85 or 50000", "integer": "an integer such as 1500"}
FLAG_NAMES = {name for group in CALLS.values() for name in group} - {*FILES, "path"}
OPTION_MARKUP = re.compile(r"`(\w+)(?:=([^`]*))?`")


def format_flag(name: str, *, negated: bool = False) -> str:
    """Return the flag of the option `name`, or the one that sets it to False."""
    flag = FLAGS.get(name, f"--{name.replace('_', '-')}")
    return flag.replace("--", "--no-") if negated else flag


def render_markup(text: str) -> str:
    """Replace each `name` or `name=value` of a declared option in `text` with its flag."""

    def render_match(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in FLAG_NAMES:
            return match[0]
        if value in (None, "", "True", "False"):
            return format_flag(name, negated=value == "False")
        return f"{format_flag(name)} {value.strip('"\'')}"

    return OPTION_MARKUP.sub(render_match, text)


def format_error(error: InputError) -> str:
    """Return the message of `error`, with its options as flags."""
    if error.parameter and error.parameter in FLAG_NAMES:
        return f"{format_flag(error.parameter)} {render_markup(error.requirement)}"
    return render_markup(str(error))


def format_help(option: Option) -> str:
    """Return the help of `option` with its choices and default, escaped for argparse."""
    parts = [render_markup(option.help)]
    if option.type == "choice" and option.registry != "metrics":
        choices = _get_choices(option)
        parts.append(f"One of {format_names(choices, len(choices))}.")
    if option.is_list and option.name not in SPACE_SEPARATED:
        parts.append("Repeat it for several.")
    if option.type != "boolean" and option.default not in (None, ()):
        parts.append(f"(default: {option.default})")
    return " ".join(parts).replace("%", "%%")


def add_flags(container: _ActionsContainer, group: OptionGroup) -> None:
    """Add a flag for each option of `group`. Python validates the values."""
    for name, option in group.items():
        settings: dict[str, Any] = {"dest": name, "help": format_help(option)}
        if option.type == "boolean":
            settings["action"] = "store_true"
        elif option.type in NUMBER_EXAMPLES:
            metavar = "N" if option.type == "integer" else "X"
            settings |= {"type": partial(_parse_number, option), "metavar": metavar}
        else:
            parse = str.lower if option.registry == "metrics" else str  # reports print "AUC"
            metavar = "COLUMN" if option.type == "column" else "NAME"
            settings |= {"type": parse, "metavar": metavar}
        if name in SPACE_SEPARATED:
            settings |= {"action": "extend", "nargs": "+"}
        elif option.is_list:
            settings["action"] = "append"
        flags = [format_flag(name), *FLAG_ALIASES.get(name, [])]
        container.add_argument(*flags, required=option.is_required, **settings)
        if option.allows_false:
            container.add_argument(
                format_flag(name, negated=True),
                dest=name,
                action="store_false",
                help=f"Do not detect a {name}.",
            )


def _get_choices(option: Option) -> tuple[str, ...]:
    if not option.registry:
        return option.choices
    from trainsize.api import get_choices  # imports every learner

    return get_choices(option)


def _parse_number(option: Option, text: str) -> float | None:
    if option.allows_none and text.lower() == "none":
        return None
    try:
        return int(text) if option.type == "integer" else float(text)
    except ValueError:
        message = f"{text!r} is not {NUMBER_EXAMPLES[option.type]}, with no comma, unit or % sign"
        raise ArgumentTypeError(message) from None
