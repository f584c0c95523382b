"""Calibrate the default method. The arguments select steps; by default all three run.

pilots: run the pilots, and rewrite the tables in calibration/ (about five hours of one core)
fit:    fit the constants to those tables, and rewrite them in the package
check:  score the estimator on each study in turn, with constants fitted to the others
"""

import json
import re
import sys

import cattrs

from studies.calibration import checks, external, further, further_checks, pilots
from studies.harness import ROOT
from trainsize.methods.disjoint.meta_model import FULLY_FITTED

CONSTANTS = ROOT / "python/trainsize/methods/disjoint/constants"


def write_constants(name: str, constants: object) -> None:
    """Write `constants` to the package as `name`.json, rounded to four decimals."""
    exact = json.dumps(cattrs.unstructure(constants))
    rounded = json.loads(exact, parse_float=lambda number: round(float(number), 4))
    text = json.dumps(rounded, indent=2)
    innermost = re.compile(r"[\[{][^\[\]{}]*[\]}]")
    # Put each innermost array or object on one line.
    text = innermost.sub(lambda match: json.dumps(json.loads(match[0])), text)
    (CONSTANTS / f"{name}.json").write_text(text + "\n")


def run_pilots() -> None:
    pilots.build_table()
    for kind in further.KINDS:
        further.build_table(kind)
    further.build_table("survival", fresh=True)
    external.build_table()


def fit_constants() -> None:
    for kind in FULLY_FITTED:
        write_constants(kind, further_checks.fit_meta_model(kind))
    adjusted = further_checks.load_adjusted_pilots()
    write_constants("adjustments", {name: further_checks.fit_adjustment(name) for name in adjusted})


def check_constants() -> None:
    checks.print_report(pilots.load_table())
    further_checks.print_report()
    external.print_report()


if __name__ == "__main__":
    steps = {"pilots": run_pilots, "fit": fit_constants, "check": check_constants}
    for name in sys.argv[1:] or steps:
        steps[name]()
