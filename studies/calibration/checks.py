"""Score the meta-model on real outcomes by leave-one-study-out cross-validation."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from studies.calibration import fitting, pilots, truth
from studies.harness import print_table
from trainsize.methods.disjoint import extrapolation
from trainsize.methods.disjoint.meta_model import CurveMetaModel, build_no_signal_terms
from trainsize.metrics import AUC, Metric
from trainsize.results import sizing
from trainsize.results.curve import Curve, compute_bounds
from trainsize.results.goals import Goal

# The predictions of version 0.1.0 from the same fits. No script regenerates this file.
RELEASED_PREDICTIONS = Path(__file__).with_name("released.csv.gz")
MAX_SCORED_SIZE = 240
BANDS = {"30-40": 40, "60-80": 80, "120-240": 240}
TARGETS = (0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
ASSURANCE = 0.8
CONFIDENCE = 0.9


def predict_curve(row: Any, meta_model: CurveMetaModel, metric: Metric = AUC) -> Curve:
    """Return the learning curve that the package predicts for one pilot, from 2N/5 upward."""
    measured_at = row["n"] * np.array([0.4, 0.8])
    measured = metric.invert_link(np.array([row["held-out at 2N/5"], row["held-out at 4N/5"]]))
    return extrapolation.extrapolate_curve(meta_model, row, metric, row["n"], measured_at, measured)


def predict_values(row: Any, meta_model: CurveMetaModel, metric: Metric = AUC) -> dict[str, Any]:
    """Return the estimate and 90% bounds at each multiple of N, and of the gain and tolerance."""
    curve = predict_curve(row, meta_model, metric)
    values = curve.evaluate(metric.name, row["n"] * np.array(pilots.MULTIPLES))
    draws = dict(zip(pilots.MULTIPLES, values.T, strict=True))
    draws["gain"] = draws[4] - draws[1]
    draws["tolerance"] = curve.get_asymptotes(metric.name) - draws[1]
    predicted: dict[str, Any] = {}
    for name, values in draws.items():
        names = [f"auc_{name}", f"low_{name}", f"high_{name}"]
        predicted |= dict(zip(names, compute_bounds(values, CONFIDENCE), strict=True))
    if row["origin"] == "real" and "family" not in row:
        predicted |= evaluate_sizes(
            curve, truth.get_published_curves()[row["cohort"], row["outcome"], "plain"]
        )
    return predicted


def evaluate_sizes(curve: Curve, true: truth.Curve) -> dict[str, Any]:
    """Return the true performance at the recommended sizes, or NaN beyond the true curve."""
    means, sds = np.transpose(list(true.values()))

    def interpolate_truth(n: float, values: np.ndarray) -> float:
        is_finite = 0 < n < np.inf
        return (
            np.interp(np.log(n), np.log(list(true)), values, np.nan, np.nan)
            if is_finite
            else np.nan
        )

    n = sizing.compute_required_sizes(curve, Goal(AUC, doubling=0.02))[0]
    assured = [sizing.compute_assured_size(curve, Goal(AUC, target=t), ASSURANCE) for t in TARGETS]
    reached = [
        ndtr((interpolate_truth(size, means) - target) / interpolate_truth(size, sds))
        for size, target in zip(assured, TARGETS, strict=True)
    ]
    return {
        "gain_at_doubling": interpolate_truth(2 * n, means) - interpolate_truth(n, means),
        "reached": reached,
    }


def predict_held_out(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the predictions for pilots with a signal, and for real pilots without one."""
    passed, failed = [], []
    for study, study_rows in table.groupby("study"):
        meta_model = fitting.fit_meta_model(table[table.study != study])
        with_signal = fitting.select_with_signal(study_rows)
        passed += [row | predict_values(row, meta_model) for row in with_signal.to_dict("records")]
        no_signal = (
            study_rows.drop(with_signal.index).query("origin == 'real'").dropna(subset="true_4")
        )
        constants = meta_model.no_signal
        bound = constants.predict_upper_bound(no_signal)
        probability = expit(build_no_signal_terms(no_signal) @ constants.log_odds_useful)
        failed.append(no_signal.assign(bound=ndtr(bound), probability=probability))
    return pd.DataFrame(passed), pd.concat(failed)


def summarize_accuracy(rows: pd.DataFrame) -> pd.Series:
    def compute_mean(values: pd.Series) -> float:
        known = values.notna()
        return np.average(values[known], weights=rows.weight[known]) if known.any() else np.nan

    def compute_gain_error(prefix: str, k: int) -> pd.Series:
        return rows[f"{prefix}_{k}"] - rows[f"{prefix}_1"] - (rows[f"true_{k}"] - rows.true_1)

    gain, far_gain = rows.true_4 - rows.true_1, rows.true_16 - rows.true_1
    statistics = {
        "pilots": len(rows),
        "bias at N/2": compute_mean(rows["auc_0.5"] - rows["true_0.5"]),
        "bias at N": compute_mean(rows.auc_1 - rows.true_1),
        "bias at 4N": compute_mean(rows.auc_4 - rows.true_4),
        "error at 4N": compute_mean((rows.auc_4 - rows.true_4).abs()),
        "error of gain to 4N": compute_mean(compute_gain_error("auc", 4).abs()),
        "bias of gain to 8N": compute_mean(compute_gain_error("auc", 8)),
        "bias of gain to 16N": compute_mean(compute_gain_error("auc", 16)),
        "16N exceeds the asymptote": compute_mean(
            (far_gain > rows.auc_tolerance).where(far_gain.notna())
        ),
        "below interval at N": compute_mean(rows.true_1 < rows.low_1),
        "above interval at N": compute_mean(rows.true_1 > rows.high_1),
        "below interval at 4N": compute_mean(rows.true_4 < rows.low_4),
        "above interval at 4N": compute_mean(rows.true_4 > rows.high_4),
        "width at 4N": compute_mean(rows.high_4 - rows.low_4),
        "gain covered": compute_mean(gain.between(rows.low_gain, rows.high_gain)),
    }
    if "released_4" in rows:
        released_tolerance = rows.released_limit - rows.released_1
        statistics |= {
            "true gain at the doubling size": compute_mean(rows.gain_at_doubling),
            "0.1.0: bias at 4N": compute_mean(rows.released_4 - rows.true_4),
            "0.1.0: error at 4N": compute_mean((rows.released_4 - rows.true_4).abs()),
            "0.1.0: error of gain to 4N": compute_mean(compute_gain_error("released", 4).abs()),
            "0.1.0: bias of gain to 8N": compute_mean(compute_gain_error("released", 8)),
            "0.1.0: bias of gain to 16N": compute_mean(compute_gain_error("released", 16)),
            "0.1.0: 16N exceeds the asymptote": compute_mean(
                (far_gain > released_tolerance).where(far_gain.notna())
            ),
        }
    return pd.Series(statistics, dtype=float)


def print_report(table: pd.DataFrame) -> None:
    passed, failed = predict_held_out(table)
    released = pd.read_csv(RELEASED_PREDICTIONS).set_index(pilots.CASE)
    released = released.rename(columns=lambda name: f"released_{name.removeprefix('auc_')}")
    checkable = passed[passed.true_4.notna()]
    real = checkable[(checkable.origin == "real") & (checkable.n <= MAX_SCORED_SIZE)]
    real = real.join(released, on=pilots.CASE)
    real["band"] = pd.cut(real.n, [0, *BANDS.values()], labels=list(BANDS))

    statistics = {
        band: summarize_accuracy(rows) for band, rows in real.groupby("band", observed=True)
    }
    statistics |= {
        "all": summarize_accuracy(real),
        "all, by pilot": summarize_accuracy(real.assign(weight=1)),
    }
    print_table("Real outcomes, by the pilot's size", pd.DataFrame(statistics), 4)

    kinds = checkable.variant.where(checkable.origin == "variant", checkable.origin)
    others = {
        kind: summarize_accuracy(rows) for kind, rows in checkable.groupby(kinds) if kind != "real"
    }
    print_table("Other outcomes and analyses", pd.DataFrame(others), 3)

    reached = real.explode("reached").dropna(subset="reached").astype({"reached": float})
    by_band = reached.groupby("band", observed=True).reached.agg(["mean", "size"])
    by_band.loc["all"] = reached.reached.mean(), len(reached)
    print_table(f"Studies that reach their target, with an assurance of {ASSURANCE}", by_band, 3)

    with_asymptote = passed.dropna(subset="limit")
    tolerance = with_asymptote.limit - with_asymptote.true_1
    asymptotes = pd.DataFrame(
        {
            "true / estimated": (tolerance / with_asymptote.auc_tolerance)
            .groupby(with_asymptote.origin)
            .median(),
            "covered": tolerance.between(
                with_asymptote.low_tolerance, with_asymptote.high_tolerance
            )
            .groupby(with_asymptote.origin)
            .mean(),
        }
    )
    print_table("The tolerance at N, where the asymptote is known", asymptotes)

    failed["useful"] = failed.true_4 >= AUC.useful_threshold
    failed["over the bound"] = failed.true_4 > failed.bound
    terciles = failed.groupby(pd.qcut(failed.probability, 3), observed=True)
    columns = ["probability", "useful", "bound", "over the bound"]
    print_table(f"{len(failed):,} real pilots with no signal", terciles[columns].mean(), 3)


def score_prediction(pilot: Any, measure: str, draws: np.ndarray, true: float) -> dict[str, Any]:
    """Return a row of scores. `draws[0]` is the estimate, and the rest give its bounds."""
    estimate, low, high = map(float, compute_bounds(draws, CONFIDENCE))
    metadata = {name: pilot[name] for name in ("n", "weight")}
    interval = {"estimate": estimate, "low": low, "high": high}
    return metadata | interval | {"measure": measure, "true": true}


def _summarize_group(rows: pd.DataFrame) -> pd.Series:
    def compute_mean(values: pd.Series) -> float:
        return np.average(values, weights=rows.weight)

    return pd.Series(
        {
            "pilots": len(rows),
            "true": compute_mean(rows.true),
            "bias": compute_mean(rows.estimate - rows.true),
            "error": compute_mean((rows.estimate - rows.true).abs()),
            "below": compute_mean(rows.true < rows.low),
            "above": compute_mean(rows.true > rows.high),
            "width": compute_mean(rows.high - rows.low),
        }
    )


def summarize_scores(rows: list[dict[str, Any]], *by: str) -> pd.DataFrame:
    """Return bias, error and coverage by measure and by the columns `by`, such as "band"."""
    table = pd.DataFrame(rows).dropna(subset="true")
    table["band"] = pd.cut(table.n, [0, *BANDS.values()], labels=list(BANDS))
    groups = table.groupby(["measure", *by], observed=True)
    return groups[list(table.columns)].apply(_summarize_group)
