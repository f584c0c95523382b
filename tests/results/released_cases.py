"""Seeded analyses, and the queries whose answers every release must reproduce.

Run as a script with release 0.2.0 on the path, it writes the files `tests/saved/version_2_*`.
"""

import gzip
import json
from pathlib import Path

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import trainsize as ts

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
ANSWERS_PATH = SAVED_DIRECTORY / "version_2_answers.json.gz"
OPTIONS = {"n_repeats": 2, "n_jobs": 1, "rng": 1}
LEARNERS = ["ridge", "forest", LinearDiscriminantAnalysis()]
SIZES = [30, 100, 250, 1000]


def build_population(**parameters):
    return ts.GaussianPopulation(n_features=40, n_informative=4, **parameters)


def draw_pilot(n=90, **parameters):
    return build_population(**parameters).draw(n, rng=0)


def draw_binary_pilot(shift=1.0, n=90, **metadata):
    y = np.arange(n) % 2
    x = np.random.default_rng(3).normal(size=(n, 40))
    x[:, :4] += shift * y[:, None]
    return ts.Pilot(x, y, **metadata)


def draw_pilot_with_covariate():
    age = np.random.default_rng(4).normal(size=90) + 0.6 * (np.arange(90) % 2)
    return draw_binary_pilot(covariates={"age": age})


CASES = {
    "methods": lambda: ts.compare(draw_pilot(auc=0.9, prevalence=0.4), n_bootstraps=5, **OPTIONS),
    "learners": lambda: ts.compare(
        draw_pilot(outcome="multiclass", auc=0.9), learners=LEARNERS, **OPTIONS
    ),
    "binary_learners": lambda: ts.compare(draw_binary_pilot(), learners=LEARNERS, **OPTIONS),
    "survival": lambda: ts.estimate(draw_pilot(outcome="survival", concordance=0.8), **OPTIONS),
    "continuous": lambda: ts.estimate(draw_pilot(outcome="continuous", r2=0.6), **OPTIONS),
    "multiclass": lambda: ts.estimate(draw_pilot(outcome="multiclass", auc=0.9), **OPTIONS),
    "covariates": lambda: ts.estimate(draw_pilot_with_covariate(), **OPTIONS),
    "batches": lambda: ts.estimate(draw_binary_pilot(batches=np.arange(90) // 30), **OPTIONS),
    "groups": lambda: ts.estimate(
        draw_binary_pilot(groups=np.arange(90) % 60), "learning_curve", l1_ratio=0.5, **OPTIONS
    ),
    "separable": lambda: ts.estimate(draw_binary_pilot(shift=4), "learning_curve", **OPTIONS),
    "no_signal": lambda: ts.estimate(draw_binary_pilot(shift=0), **OPTIONS),
    "confounded": lambda: ts.estimate(draw_binary_pilot(batches=np.arange(90) % 2), **OPTIONS),
    "simulation": lambda: ts.monte_carlo(build_population(), [30, 100, 250, 1000], **OPTIONS),
    "reported": lambda: ts.from_reported(auc=0.78, n=90, prevalence=0.4),
}
SAVED_CASES = [name for name in CASES if name != "binary_learners"]  # its file is 0.7 MB


def select_attributes(record, *names):
    return None if record is None else {name: getattr(record, name) for name in names}


def summarize_size(size):
    names = "n", "low", "high", "per_class", "events", "met_at", "monte_carlo_error"
    return select_attributes(size, *names)


def summarize_plan(plan):
    names = "training", "validation", "recruit", "cost", "expected", "low", "high", "lower_limit"
    return select_attributes(plan, *names)


def list_columns(table):
    return table.astype(float).to_dict("list")


QUERIES = {
    "is_estimable": lambda fit: fit.reason is None,
    "adequacy": lambda fit: {check.name: check.verdict for check in fit.adequacy},
    "next_step": lambda fit: select_attributes(
        fit.next_step, "n", "upper_bound", "useful", "share_useful", "second_pilot"
    ),
    "table": lambda fit: list_columns(fit.table.drop(columns="empty_fits", errors="ignore")),
    "limit": lambda fit: fit.limit.to_dict(),
    "sizes": lambda fit: list_columns(fit.sizes()[["n", "low", "high"]]),
    "tolerance": lambda fit: summarize_size(fit.sample_size(0.03)),
    "target": lambda fit: summarize_size(fit.sample_size(target=0.8)),
    "doubling": lambda fit: summarize_size(fit.sample_size(doubling=0.01)),
    "assurance": lambda fit: summarize_size(fit.sample_size(0.03, assurance=0.8)),
    "case_share": lambda fit: summarize_size(fit.sample_size(0.03, case_share=0.25)),
    "specificity": lambda fit: summarize_size(fit.sample_size(0.05, specificity=0.9)),
    "added_value_size": lambda fit: summarize_size(fit.sample_size(added_value=0.1)),
    "performance": lambda fit: list_columns(fit.performance(SIZES)),
    "gain": lambda fit: list_columns(fit.gain()),
    "share_within": lambda fit: fit.share_within(0.03, SIZES).tolist(),
    "covariates_alone": lambda fit: list_columns(fit.covariates_alone(SIZES)),
    "added_value": lambda fit: list_columns(fit.added_value(SIZES)),
    "calibration": lambda fit: list_columns(fit.calibration(SIZES)),
    "sensitivity": lambda fit: list_columns(fit.sensitivity(SIZES, specificity=0.9)),
    "predictive_values": lambda fit: list_columns(fit.predictive_values(SIZES, prevalence=0.1)),
    "plan": lambda fit: summarize_plan(fit.plan(0.03, cost=100)),
    "plan_for_total": lambda fit: summarize_plan(fit.plan(total=600)),
}


def flatten_answer(answer, path):
    """Yield each scalar of a nested answer, with its path."""
    if isinstance(answer, dict | list | tuple):
        for key, item in answer.items() if isinstance(answer, dict) else enumerate(answer):
            yield from flatten_answer(item, f"{path}/{key}")
    else:
        yield path, answer


def collect_answers(analysis):
    """Return every scalar answer of a `Fit` or a `Comparison`, by path."""
    fits = {"fit": analysis}
    if isinstance(analysis, ts.Comparison):
        sizes = analysis.sizes(0.03)
        labels = sizes.method if sizes.method.is_unique else sizes.learner
        fits = {label: analysis[label] for label in labels}
    answers = {}
    for label, fit in fits.items():
        for name, run_query in QUERIES.items():
            try:
                answer = run_query(fit)
            except ts.InputError:
                answer = "InputError"
            answers.update(flatten_answer(answer, f"{label}/{name}"))
    return answers


def write_released_files():
    answers = {}
    for name, run_analysis in CASES.items():
        analysis = run_analysis()
        answers[name] = collect_answers(analysis)
        if name in SAVED_CASES:
            path = SAVED_DIRECTORY / f"version_2_{name}.json.gz"
            path.write_bytes(gzip.compress(analysis.to_json().encode(), mtime=0))
    ANSWERS_PATH.write_bytes(gzip.compress(json.dumps(answers).encode(), mtime=0))


if __name__ == "__main__":
    write_released_files()
