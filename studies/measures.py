"""Fit and check the further measures. The arguments select steps; by default all three run.

reported:   rewrite the constants of `from_reported`, and score it beside the default
risks:      rewrite those of the calibration slope and the sensitivity, and score them
covariates: score the covariates-only curve and the added value

Each study is predicted with constants fitted to the others. The last two steps train models for
about an hour of one core, once.
"""

import sys
from functools import cache

import pandas as pd

from studies.calibrate import write_constants
from studies.calibration import pilots
from studies.measuring import covariates, reported, risks
from trainsize.methods.disjoint.risks import RiskModels
from trainsize.methods.reported import NAME


@cache
def load_risk_tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of true values and the table of pilots."""
    true = pd.concat(
        [risks.compute_true_values(), covariates.extract_true_risks(covariates.build_table())]
    )
    drawn = pd.concat([risks.load_lasso_pilots(), risks.load_ridge_pilots()], ignore_index=True)
    return true, risks.add_sd_ratios(drawn)


@cache
def fit_risk_models(excluded_study: str | None = None) -> RiskModels:
    return risks.fit_risk_models(
        *(table[table.study != excluded_study] for table in load_risk_tables())
    )


def calibrate_reported() -> None:
    write_constants(NAME, reported.fit_meta_model(pilots.load_table()))
    reported.print_report()


def calibrate_risks() -> None:
    write_constants("risks", fit_risk_models())
    risks.print_report(*load_risk_tables(), fit_risk_models)


if __name__ == "__main__":
    steps = {
        "reported": calibrate_reported,
        "risks": calibrate_risks,
        "covariates": lambda: covariates.print_report(covariates.build_table(), fit_risk_models),
    }
    for name in sys.argv[1:] or steps:
        steps[name]()
