"""Fit and cross-validate the meta-models of every outcome and learner."""

from functools import cache

import numpy as np
import pandas as pd

import trainsize as ts
from studies.calibration import checks, fitting, further, pilots
from studies.harness import print_table, run_cases
from trainsize.methods.disjoint.meta_model import (
    FULLY_FITTED,
    Adjustment,
    CurveMetaModel,
    blend_coefficients_by_signal,
    select_calibration,
)
from trainsize.metrics import AUC, CONCORDANCE, Metric

COMPARED_PILOTS = 80  # per outcome, for the comparison with method="learning_curve"


@cache
def load_table(kind: str) -> pd.DataFrame:
    if kind == "binary":
        return pilots.load_table()
    rows = pilots.load_table(further.get_table_path(kind))
    traits = map(pilots.get_learner_traits, rows.variant.replace("plain", "lasso"))
    analyses = map(select_calibration, rows.family, traits, strict=True)
    return rows.assign(
        analysis=list(analyses), screened=rows.replicate >= further.UNSCREENED_REPLICATES
    )


def get_metric(family: str) -> Metric:
    return CONCORDANCE if family in ("survival", "continuous") else AUC


@cache
def load_adjusted_pilots() -> dict[str, pd.DataFrame]:
    rows = pd.concat(map(load_table, ("multiclass", "ridge", "forest")), ignore_index=True)
    return dict(list(rows.groupby("analysis")))


def fit_adjustment(analysis: str, excluded_study: str | None = None) -> Adjustment:
    rows = load_adjusted_pilots()[analysis]
    metric = get_metric(rows.family.iloc[0])
    return fitting.fit_adjustment(
        rows[rows.study != excluded_study], metric, fit_meta_model("binary", excluded_study)
    )


@cache
def fit_meta_model(analysis: str, excluded_study: str | None = None) -> CurveMetaModel:
    """Fit the meta-model of `analysis` to the pilots of all studies but `excluded_study`."""
    if analysis not in FULLY_FITTED:
        return fit_adjustment(analysis, excluded_study).apply(
            fit_meta_model("binary", excluded_study)
        )
    kept = load_table(analysis)[load_table(analysis).study != excluded_study]
    if analysis == "binary":
        return fitting.fit_meta_model(kept)
    return fitting.fit_meta_model(
        kept, metric=get_metric(analysis), prior=fit_meta_model("binary", excluded_study)
    )


@cache
def predict_held_out(kind: str, analysis: str | None = None) -> pd.DataFrame:
    """Predict each pilot with the meta-model of `analysis`, by default the one that applies."""
    predicted = []
    for row in fitting.select_with_signal(load_table(kind)).to_dict("records"):
        specific_model, binary_model = (
            fit_meta_model(name, row["study"]) for name in (analysis or row["analysis"], "binary")
        )
        meta_model = blend_coefficients_by_signal(
            specific_model, binary_model, row["family"], row["signal_z"]
        )
        predicted.append(row | checks.predict_values(row, meta_model, get_metric(row["family"])))
    return pd.DataFrame(predicted)


def summarize_accuracy(rows: pd.DataFrame) -> pd.Series:
    """Summarise errors with equal weight per pilot, or in "by outcome" per outcome and size."""
    checkable, checkable_at_2n = rows.dropna(subset="true_4"), rows.dropna(subset="true_2")
    statistics, by_outcome = (
        checks.summarize_accuracy(checkable.assign(weight=1)),
        checks.summarize_accuracy(checkable),
    )
    return pd.Series(
        {
            "outcomes": checkable.groupby(["cohort", "outcome"]).ngroups,
            **statistics[["pilots", "bias at 4N", "error at 4N", "error of gain to 4N"]],
            "level covered": 1 - statistics[["below interval at 4N", "above interval at 4N"]].sum(),
            "gain covered": statistics["gain covered"],
            "by outcome: bias at 4N": by_outcome["bias at 4N"],
            "by outcome: error of gain": by_outcome["error of gain to 4N"],
            "pilots at 2N": len(checkable_at_2n),
            "bias at 2N": np.mean(checkable_at_2n.auc_2 - checkable_at_2n.true_2),
        }
    )


def estimate_learning_curve_gain(*case: object) -> float:
    pilot = further.draw_pilot(*case)
    return ts.estimate(pilot, "learning_curve", n_jobs=1).gain(4).iloc[0, 0]


def compare_with_learning_curve(kind: str) -> pd.Series:
    """Return each method's error in the gain to 4N, on sampled pilots that both can estimate."""
    checkable = predict_held_out(kind).dropna(subset="true_4")
    checkable = checkable[checkable.replicate < further.SURVIVAL_DRAWS[1]]
    sample = checkable.sample(COMPARED_PILOTS, weights="weight", random_state=0)
    cases = sample[pilots.CASE].itertuples(index=False, name=None)
    learning_curve_gains = np.array(
        list(run_cases(f"{kind}_learning_curve", estimate_learning_curve_gain, cases).values())
    )
    gains = pd.DataFrame(
        {"disjoint": sample.auc_4 - sample.auc_1, "learning_curve": learning_curve_gains}
    )
    errors = gains.sub(sample.true_4 - sample.true_1, axis=0).dropna().abs()
    return pd.Series({"answered": len(errors), **errors.mean()})


def print_report() -> None:
    for kind in (*further.KINDS, "fresh_survival"):
        rows = predict_held_out(kind)
        groups = rows.groupby("family" if kind in ("ridge", "forest") else "origin")
        statistics = {
            name: summarize_accuracy(group) for name, group in groups if group.true_4.notna().any()
        }
        statistics["all"] = summarize_accuracy(rows)
        statistics["two-class constants"] = summarize_accuracy(predict_held_out(kind, "binary"))
        print_table(kind, pd.DataFrame(statistics), 4)
    errors = {kind: compare_with_learning_curve(kind) for kind in ("survival", "continuous")}
    print_table("Error of the gain to 4N", pd.DataFrame(errors), 4)
