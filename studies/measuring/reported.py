"""Fit `from_reported` to the default method's table of pilots, and compare the two."""

from typing import Any

import numpy as np
import pandas as pd

from studies.calibration import checks, fitting, pilots
from studies.calibration.checks import score_prediction, summarize_scores
from studies.harness import print_table
from trainsize.methods.disjoint.meta_model import HELD_OUT, SIZE, CurveMetaModel
from trainsize.methods.reported import ReportedStudy
from trainsize.metrics import AUC
from trainsize.stats.scores import SIGNAL_Z


def build_reported_study(pilot: Any) -> ReportedStudy:
    """Return a pilot's published summary. Its effective size implies the minority fraction."""
    balance = min(np.exp(pilot[SIZE]) / pilot["n"], 1)
    return ReportedStudy(
        float(AUC.invert_link(pilot[HELD_OUT])), pilot["n"], (1 - np.sqrt(1 - balance)) / 2
    )


def fit_meta_model(table: pd.DataFrame) -> CurveMetaModel:
    """Fit to the pilots that pass the signal test of `from_reported`, not the default method's."""
    signal_z = [build_reported_study(pilot).signal_z for pilot in table.to_dict("records")]
    return fitting.fit_meta_model(table.assign(signal_z=signal_z), names=(HELD_OUT, SIZE))


def print_report() -> None:
    table = pilots.load_table()
    real = table[(table.origin == "real") & table.true_4.notna()]
    rows = []
    for study, study_rows in real[real.n <= checks.MAX_SCORED_SIZE].groupby("study"):
        others = table[table.study != study]
        default_model, reported_model = fitting.fit_meta_model(others), fit_meta_model(others)
        for pilot in study_rows.to_dict("records"):
            rows += _score_pilot(pilot, default_model, reported_model)
    print_table("A published AUC: all pilots that get an answer", summarize_scores(rows), 4)
    print_table("By the pilot's size", summarize_scores(rows, "band"), 4)
    paired = [row for row in rows if row["answered by both"]]
    print_table("Pilots that both methods answer", summarize_scores(paired), 4)


def _score_pilot(
    pilot: Any, default_model: CurveMetaModel, reported_model: CurveMetaModel
) -> list[dict[str, Any]]:
    reported, curves = build_reported_study(pilot), {}
    if pilot["signal_z"] >= SIGNAL_Z:
        curves["default"] = checks.predict_curve(pilot, default_model)
    if reported.signal_z >= SIGNAL_Z:
        curves["reported"] = reported.predict_auc_curve(reported_model)
    rows = []
    for method, curve in curves.items():
        half, first, last = curve.evaluate(AUC.name, pilot["n"] * np.array([0.5, 1, 4])).T
        rows += [
            score_prediction(pilot, f"AUC at N/2, {method}", half, pilot["true_0.5"]),
            score_prediction(pilot, f"AUC at 4N, {method}", last, pilot["true_4"]),
            score_prediction(
                pilot, f"gain to 4N, {method}", last - first, pilot["true_4"] - pilot["true_1"]
            ),
        ]
    return [row | {"answered by both": len(curves) == 2} for row in rows]
