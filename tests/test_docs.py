"""Every example in the docstrings and the manual is run, and must print what the manual shows."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import docstring_parser
import pytest
from matplotlib import pyplot

import manual
import trainsize as ts
from conftest import ROOT

RELEASED_PROGRAMS = ROOT / "tests/released_programs.md"
STALE_MESSAGE = "The manual is out of date: run tests/manual.py, and read its diff."


def iter_public_objects():
    for name in ts.__all__:
        yield pytest.param(owner := getattr(ts, name), id=name)
        if owner in (ts.Fit, ts.Pilot, ts.GaussianPopulation, ts.CountPopulation):
            for member, value in inspect.getmembers(owner):
                if not member.startswith("_") and ">>>" in (inspect.getdoc(value) or ""):
                    yield pytest.param(value, id=f"{name}.{member}")


@pytest.mark.parametrize("value", list(iter_public_objects()))
def test_docstring_examples_pass(value, pilot, fit):
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(value), {"pilot": pilot, "fit": fit}, "", None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    pyplot.close("all")
    assert attempted > failed == 0


@pytest.mark.parametrize("value", list(iter_public_objects()))
def test_docstrings_explain_every_parameter(value):
    if not (inspect.isfunction(value) or inspect.ismethod(value) or value is ts.Pilot):
        value = getattr(value, "__post_init__", None) and value  # only records that check input
    parameters = inspect.signature(value).parameters if callable(value) else {}
    entries = docstring_parser.parse(inspect.getdoc(value) or "").params
    explained = {name.lstrip("*") for entry in entries for name in entry.arg_name.split(", ")}
    assert set(parameters) - {"self"} <= explained


def assert_same_output(expected, actual):
    """Compare exactly, but allow the last decimal digit to differ by one between processors."""
    decimal = re.compile(r"\d+\.\d+")
    assert decimal.sub("#", expected) == decimal.sub("#", actual), STALE_MESSAGE
    for old, new in zip(decimal.findall(expected), decimal.findall(actual), strict=True):
        assert abs(int(old.replace(".", "")) - int(new.replace(".", ""))) <= 1, (
            old,
            new,
            STALE_MESSAGE,
        )


def extract_labels(figure):
    return "\n".join(
        element.text or "" for element in ElementTree.parse(figure).iterfind(".//{*}text")
    )


def iter_pages():
    for page in [*manual.PAGES, RELEASED_PROGRAMS]:
        text = page.read_text(encoding="utf-8")
        marks = [pytest.mark.r] if manual.extract_code(text, "r") else []
        if marks or page == RELEASED_PROGRAMS:
            marks.append(pytest.mark.slow)
        yield pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", list(iter_pages()))
def test_page_shows_current_output(page, request):
    """Blocks marked `console` install software or run benchmarks, and are not run."""
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    manual.write_example_files()
    assert_same_output(text, manual.rerun_page(text))
    for name in manual.list_written_figures(text):
        assert_same_output(extract_labels(manual.FIGURES / name), extract_labels(name))
    if code := manual.extract_code(text, "r"):
        request.getfixturevalue("r_package")
        Path("page.R").write_text(code, encoding="utf-8")
        subprocess.run(["Rscript", "page.R"], check=True)
    if manual.needs_real_data(text):
        request.getfixturevalue("shared")  # report a skip if the real data were not checked


@pytest.mark.parametrize("stale", ["Train on 260; AUC 0.865", "Train on 250; AUC 0.867", "250"])
def test_stale_output_fails_comparison(stale):
    assert_same_output("Train on 250; AUC 0.866", "Train on 250; AUC 0.865")
    with pytest.raises(AssertionError):
        assert_same_output(stale, "Train on 250; AUC 0.865")


@pytest.fixture(scope="session")
def r_package(run_r, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    subprocess.run(["R", "CMD", "INSTALL", f"--library={library}", ROOT / "r_bridge"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("R_LIBS", str(library), prepend=os.pathsep)
        patch.setenv("RETICULATE_PYTHON", sys.executable)
        yield
