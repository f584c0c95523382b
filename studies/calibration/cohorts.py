"""Real outcomes with a true curve, and pilots drawn from their cohorts."""

import zlib
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

import trainsize as ts
from studies.harness import require_data_file
from trainsize.outcomes.base import Outcome
from trainsize.outcomes.multiclass import Multiclass
from trainsize.outcomes.registry import OUTCOMES

TRANSCRIPTOME_SIZE = 20_000
REPLICATE_NOISE = 0.6  # of each feature's SD
OUTCOMES_PER_VARIANT = 20
MIN_CLASS_FRACTION = 0.1  # samples of a rarer class are dropped from a multiclass outcome
MIN_LABELLED = 285  # enough for a true curve to reach 240
VARIANT_OPTIONS: dict[str, dict[str, Any]] = {
    "plain": {},
    "elastic net": {"l1_ratio": 0.4},
    "error rate": {"cv_loss": "class"},
    "covariates": {},
    "replicates": {},
    "transcriptome": {},
}
OPTIONS = VARIANT_OPTIONS | {learner: {"learner": learner} for learner in ("ridge", "forest")}
# Cohorts with one outcome and no published curve: their study, and how they are analysed.
FURTHER_COHORTS = {
    "dlbcl_gcb": ("dlbcl_rosenwald", "plain"),
    "pbmc_cd8_counts": ("pbmc", "plain"),
    "lung_shedden": ("lung_shedden", "covariates"),
    "metabric_grade": ("metabric", "covariates"),
    "metabric_er": ("metabric", "covariates"),
}


@dataclass(frozen=True)
class Cohort:
    """A cohort's data. `x` has shape (n_patients, n_replicates, n_features)."""

    x: np.ndarray
    y: np.ndarray
    covariates: np.ndarray
    family: str = "binary"

    def draw_stratified(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the patients of `n` samples, with classes or events in the cohort's proportions."""
        by_family = {"continuous": np.zeros(len(self.y)), "survival": self.y.T[-1]}
        strata = by_family.get(self.family, self.y)
        members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)[::-1]]
        patient_count = n // self.x.shape[1]
        counts = [round(patient_count * (len(indices) / len(strata))) for indices in members[:-1]]
        counts.append(patient_count - sum(counts))
        drawn = zip(members, counts, strict=True)
        return np.concatenate(
            [rng.choice(indices, count, replace=False) for indices, count in drawn]
        )

    def build_outcome(self, y: np.ndarray) -> Outcome:
        if self.family == "multiclass":
            return Multiclass(y, tuple(map(str, np.unique(self.y))))
        return OUTCOMES[self.family](y)

    def get_samples(self, patients: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the features, outcomes, covariates and patient index of each sample."""
        rows = np.repeat(patients, self.x.shape[1])
        x = self.x[patients].reshape(len(rows), -1)
        return x, self.y[rows], self.covariates[rows], rows

    def draw_pilot(self, n: int, rng: np.random.Generator) -> ts.Pilot:
        x, y, covariates, patients = self.get_samples(self.draw_stratified(n, rng))
        y = ts.Survival(*y.T) if self.family == "survival" else y
        return ts.Pilot(x, y, covariates, patients, outcome=self.family, scale="none")


def create_rng(*case: object) -> np.random.Generator:
    """Return a generator seeded by the repr of `case`. The committed tables depend on it."""
    return np.random.default_rng(zlib.crc32(repr(case).encode()))


@cache
def load_published_curves(family: str | None = "binary") -> pd.DataFrame:
    curves = pd.read_csv(require_data_file("cohorts/curves.csv"))
    return curves if family is None else curves[curves.family == family]


@cache
def list_multiclass_outcomes() -> list[tuple[str, str]]:
    """List the (cohort, label) pairs with three or more common classes and enough samples."""
    return [
        (name, label)
        for name in load_published_curves().cohort.unique()
        for label, values in load_tables(name)[1].select_dtypes(object).items()
        if (kept := _drop_rare_classes(values)).nunique() >= 3 and len(kept) >= MIN_LABELLED
    ]


def get_family(name: str, outcome: str) -> str:
    curves = load_published_curves(None)
    families = curves.family[(curves.cohort == name) & (curves.outcome == outcome)]
    return next(iter(families), "multiclass")


def list_variant_outcomes() -> list[tuple[str, str, str]]:
    """List the (cohort, outcome, variant) analyses that have no published true curve."""
    curves = load_published_curves()
    learnable = curves[(curves.origin == "real") & (curves.n == 160) & (curves["mean"] > 0.65)]
    chosen = [(name, "y", variant) for name, (_, variant) in FURTHER_COHORTS.items()]
    for variant in list(VARIANT_OPTIONS)[1:]:
        rows = learnable.sample(OUTCOMES_PER_VARIANT, random_state=create_rng(variant))
        chosen += [(row.cohort, row.outcome, variant) for row in rows.itertuples()]
    return chosen


@lru_cache(maxsize=2)
def load_cohort(name: str, outcome: str, variant: str) -> Cohort:
    if name in FURTHER_COHORTS:
        data = np.load(require_data_file(f"data/{name}.npz"))
        clinical = data["covariates"] if variant == "covariates" else None
        pilot = ts.Pilot(data["x"], data["y"], clinical)
        return Cohort(pilot.x[:, None], pilot.y, pilot.covariates)

    plain = build_cohort(*load_tables(name), outcome, get_family(name, outcome))
    x, y, covariates = plain.x[:, 0], plain.y, plain.covariates
    rng = create_rng(name, outcome, variant)
    if variant == "covariates":  # one informative covariate and one of pure noise
        covariates = rng.normal(size=(len(y), 2)) + np.outer(y, [rng.uniform(0.2, 1.2), 0])
    if variant == "transcriptome":  # shuffled copies keep the co-expression but hold no signal
        copies = [x[rng.permutation(len(x))] for _ in range(TRANSCRIPTOME_SIZE // x.shape[1])]
        x = np.hstack([x, *copies])[:, :TRANSCRIPTOME_SIZE]
    if variant == "replicates":
        noise = rng.normal(size=(len(x), 2, x.shape[1])) * REPLICATE_NOISE * x.std(axis=0)
        return Cohort(x[:, None] + noise, y, covariates)
    return Cohort(x[:, None], y, covariates, plain.family)


def build_cohort(x: np.ndarray, sheet: pd.DataFrame, outcome: str, family: str) -> Cohort:
    """Keep the samples whose `outcome` is known."""
    if family == "survival":
        values = sheet[[f"{outcome}_time", f"{outcome}_event"]].dropna()
    elif family == "multiclass":
        values = _drop_rare_classes(sheet[outcome]).astype("category").cat.codes
    else:
        values = sheet[outcome].dropna().astype(int if family == "binary" else float)
    return Cohort(x[values.index, None], values.to_numpy(), np.empty((len(values), 0)), family)


def _drop_rare_classes(labels: pd.Series) -> pd.Series:
    return labels[labels.map(labels.value_counts(normalize=True)) >= MIN_CLASS_FRACTION]


@cache
def load_tables(name: str, directory: str = "cohorts") -> tuple[np.ndarray, pd.DataFrame]:
    x = np.load(require_data_file(f"{directory}/{name}.npz"))["x"].astype(np.float32)
    return x, pd.read_csv(require_data_file(f"{directory}/{name}.csv"))
