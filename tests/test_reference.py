"""The reference page lists every public option, and none that does not exist."""

import ast
import inspect
import re
from operator import attrgetter

import pytest

import trainsize as ts
from conftest import ROOT
from trainsize import options
from trainsize.cli import COMMAND_HELP, build_parser

PAGE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
COLUMNS = {"python": 0, "shell": 1}
CLASSES_WITH_OPTIONS = (ts.Pilot, ts.Survival, ts.GaussianPopulation, ts.CountPopulation)
FILES = {"Fit.report": "plan.html", "Fit.save": "plan.json", "Fit.save_figure": "curve.svg"}


def parse_rows(text):
    lines = [line for line in text.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]


def parse_names(cell):
    return re.findall("`([^`]+)`", cell)


def get_option_rows(anchor):
    heading = anchor.replace("-", " ")
    section = PAGE.split("\n## Options\n")[1]
    return parse_rows(re.search(rf"^### {heading}\n(.*?)^##", section, re.I | re.M | re.S)[1])[1:]


TAKES = {
    name: row[1]
    for row in parse_rows(PAGE.split("\n## Options\n")[0])
    for name in parse_names(row[0])
}
CALLS = [name for name in TAKES if name.split(".")[0] in ts.__all__]


def get_linked_rows(name):
    return [
        row for anchor in re.findall(r"\(#(.+?)\)", TAKES[name]) for row in get_option_rows(anchor)
    ]


def get_listed_options(name, language):
    taken, _, excepted = TAKES[name].partition("except")
    linked = [
        option for row in get_linked_rows(name) for option in parse_names(row[COLUMNS[language]])
    ]
    return {*parse_names(taken), *linked} - set(parse_names(excepted))


def get_named_parameters(call):
    parameters = inspect.signature(call).parameters.values()
    return {
        parameter.name: parameter
        for parameter in parameters
        if parameter.kind is not parameter.VAR_KEYWORD
    }


def get_keyword_options(name):
    """Return the names that a call accepts through its ** parameter."""
    if name in options.CALLS:
        return set(options.CALLS[name])
    if name == "validate_goals":
        return set(options.CALLS["Fit.summary"])
    if name == "compare":
        return get_named_parameters(ts.estimate).keys() - {"method"}
    assert name == "Pilot.from_anndata"
    return get_named_parameters(ts.Pilot).keys() - {"x", "y", "groups", "batches", "missing"}


def has_keywords(call):
    return len(get_named_parameters(call)) < len(inspect.signature(call).parameters)


def test_every_export_and_member_is_listed():
    assert not [name for name in ts.__all__ if f"`{name}`" not in PAGE]
    exports = {name: getattr(ts, name) for name in ts.__all__}
    calls = {
        name
        for name, value in exports.items()
        if inspect.isfunction(value) or value in CLASSES_WITH_OPTIONS
    }
    for owner in (ts.Fit, ts.FormulaSize):
        methods = inspect.getmembers(owner, inspect.isfunction)
        calls |= {f"{owner.__name__}.{name}" for name, _ in methods if not name.startswith("_")}
    assert calls <= set(CALLS)
    attributes = inspect.getmembers(ts.Fit, inspect.isdatadescriptor)
    assert {name for name, _ in attributes if not name.startswith("_")} <= TAKES.keys()


@pytest.mark.parametrize("name", CALLS)
def test_call_parameters_match_page(name):
    call = attrgetter(name)(ts)
    taken = get_named_parameters(call).keys() - {"self"}
    assert get_listed_options(name, "python") == (
        taken | get_keyword_options(name) if has_keywords(call) else taken
    )


@pytest.mark.parametrize("name", CALLS)
def test_defaults_match_page(name):
    call = attrgetter(name)(ts)
    parameters = get_named_parameters(call)
    if has_keywords(call) and name.startswith("Fit."):
        parameters |= get_named_parameters(options.PlanOptions)
    for cell, _, default, _ in get_linked_rows(name):
        for option in parse_names(cell):
            if default.startswith("`") and option in parameters:
                assert parameters[option].default == ast.literal_eval(default.strip("`")), option


@pytest.mark.parametrize("name", [name for name in CALLS if name.startswith("Fit.")])
def test_fit_method_accepts_every_listed_keyword(name, fit):
    method = getattr(fit, name.removeprefix("Fit."))
    if has_keywords(method):
        values = dict.fromkeys(
            get_listed_options(name, "python") - get_named_parameters(method).keys()
        )
        values |= vars(options.PlanOptions()) | {"confidence": 0.8}
        if "path" in get_named_parameters(method):
            values["path"] = FILES[name]
        method(**values)


@pytest.mark.parametrize("command", COMMAND_HELP)
def test_command_flags_match_page(command, capsys):
    with pytest.raises(SystemExit):
        build_parser([command]).parse_args([command, "--help"])
    entries = re.findall(r"^  (--.*?)(?:  |$)", capsys.readouterr().out, re.M)
    flags = set(re.findall(r"--[\w-]+", " ".join(entries)))
    assert get_listed_options(f"trainsize {command}", "shell") == flags


def test_every_listed_command_exists():
    listed = {name.split()[1] for name in TAKES if name.startswith("trainsize ")}
    assert listed == set(COMMAND_HELP)
