"""Run the manual's examples. As a script, it rewrites their printed output and the figures.

A page's `python` and `sh` blocks run in order, in a directory that holds the example files. A
`text` block shows part of what the last of them printed, and the comment above it says which:

    <!-- printed -->                 all of the standard output
    <!-- printed: Train | Why -->    the paragraphs that start with these words
    <!-- notes -->                   the standard error
    <!-- methods: plan.html -->      the methods paragraph of that report
"""

import io
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

import pages
from conftest import ROOT, SHARED
from trainsize.cli import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIGURES = ROOT / "docs/figures"
BLOCK = re.compile(
    r"^(?:<!-- (?P<directive>[^\n]+) -->\n)?```(?P<language>\w+)\n(?P<body>.*?)^```", re.M | re.S
)
REAL_TABLE = "metabric.tsv"
REAL_PILOT_SIZE = 120
LINE_WIDTH = 100


def write_example_files():
    runpy.run_path(str(ROOT / "docs/example_files.py"))["write_all"](Path())


def write_real_files():
    """Write the README's pilot: a random sample of METABRIC (Curtis et al. 2012)."""
    cohort = np.load(SHARED / "cohorts/metabric_full.npz")
    grade_3 = pd.read_csv(SHARED / "cohorts/metabric_full.csv").grade_3.dropna()
    rows = np.random.default_rng(0).choice(grade_3.index, REAL_PILOT_SIZE, replace=False)
    ids = pd.Index(cohort["samples"][rows], name="sample")
    table = pd.DataFrame(cohort["x"][rows].astype(float), ids, cohort["features"])
    table.T.to_csv(REAL_TABLE, sep="\t")
    grade = np.where(grade_3[rows], "high grade", "low grade")
    pd.DataFrame({"grade": grade}, ids).to_csv("patients.csv")


def needs_real_data(text):
    return REAL_TABLE in text


def extract_code(text, language):
    return "".join(block["body"] for block in BLOCK.finditer(text) if block["language"] == language)


def list_written_figures(text):
    """Return the names of the figures that a page shows and that its examples have written."""
    return [name for name in re.findall(r"figures/([\w.]+)\)", text) if Path(name).exists()]


def rerun_page(text):
    """Return the page with current output. Blocks that need absent real data keep theirs."""
    namespace, printed = {}, None
    has_real_data = SHARED.is_dir()
    if has_real_data and needs_real_data(text):
        write_real_files()

    def replace_block(block):
        nonlocal printed
        language, body = block["language"], block["body"]
        if language in ("python", "sh"):
            can_run = has_real_data or not needs_real_data(body)
            printed = _run_block(language, body, namespace) if can_run else None
        if language != "text" or printed is None:
            return block[0]
        excerpt = _extract_excerpt(block["directive"], *printed)
        return f"<!-- {block['directive']} -->\n```text\n{excerpt}\n```"

    return BLOCK.sub(replace_block, text)


def _run_block(language, body, namespace):
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        if language == "python":
            exec(body, namespace)
        else:
            for line in body.replace("\\\n", "").splitlines():
                assert main(shlex.split(line, comments=True)[1:]) == 0, stderr.getvalue()
    pyplot.close("all")
    return stdout.getvalue(), stderr.getvalue()


def _extract_excerpt(directive, stdout, stderr):
    kind, _, argument = directive.partition(": ")
    if kind == "methods":
        page = Path(argument).read_text(encoding="utf-8")
        return textwrap.fill(pages.extract_methods(page), LINE_WIDTH)
    if kind == "notes":  # drop the progress bar, which carriage returns overwrite
        return re.sub(r".*\r", "", stderr).rstrip()
    paragraphs = re.sub(r" +$", "", stdout.rstrip(), flags=re.M).split("\n\n")
    if not argument:
        return "\n\n".join(paragraphs)
    chosen = []
    for prefix in argument.split(" | "):
        matching = [paragraph for paragraph in paragraphs if paragraph.startswith(prefix)]
        assert matching, f"No paragraph starts with {prefix!r} in:\n{stdout}"
        chosen.append(matching[0])
    return "\n\n".join(chosen)


def refresh_page(page):
    text = page.read_text(encoding="utf-8")
    if "```text" not in text:
        return
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_example_files()
        page.write_text(rerun_page(text), encoding="utf-8")
        for name in list_written_figures(text):
            shutil.copyfile(name, FIGURES / name)


if __name__ == "__main__":
    selected = [Path(name).resolve() for name in sys.argv[1:]]
    for page in selected or PAGES:
        refresh_page(page)
    if not selected:
        subprocess.run([sys.executable, "-m", "studies.curves_figure"], cwd=ROOT, check=True)
    if not SHARED.is_dir():
        print(f"The README's result was left as it is, since {SHARED} is absent.")
