"""A random forest, with scikit-learn's defaults."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from trainsize.arrays import Array
from trainsize.diagnostics import format_message
from trainsize.learners.base import Learner, Prediction, Split, Traits
from trainsize.learners.scikit_learn import EstimatorTrainer, compute_log_odds
from trainsize.outcomes.base import Outcome
from trainsize.outcomes.survival import TimeToEvent

TREE_COUNT = 100
MIN_REGRESSION_LEAF_SIZE = 3


@dataclass(frozen=True)
class Forest(Learner):
    name: ClassVar[str] = "forest"
    references: ClassVar[tuple[str, ...]] = (format_message("breiman_reference"),)
    # A forest is already an average and has no penalty to tune, so it needs fewer repeats.
    default_traits: ClassVar[Traits] = Traits(
        repeat_factor=0.25, curve_calibration="forest", releases_gil=True, has_slow_fits=True
    )

    def prepare(self, x: Array, outcome: Outcome, covariates: Array) -> ForestTrainer:
        # Trees work in single precision, and would otherwise convert the matrix for every fit.
        inputs = np.hstack([x, covariates], dtype=np.float32)
        return ForestTrainer(inputs, x.shape[1], outcome, estimator=None)

    def format_description(self, covariates: tuple[str, ...], outcome: str) -> str:
        names = ", ".join(covariates)
        return format_message(
            "forest_learner",
            tree_count=TREE_COUNT,
            target=format_message("forest_survival_target") if outcome == TimeToEvent.name else "",
            covariates=format_message("forest_covariates", names=names) if covariates else "",
        )

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("scikit-learn",)


class ForestTrainer(EstimatorTrainer):
    """A forest leaves its input intact and has its threshold at 0.5, so it predicts only once."""

    def train(self, split: Split) -> Prediction:
        # Imported here, so that a caller whose workers make every fit never loads scikit-learn.
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        if self.outcome.is_categorical:
            forest = RandomForestClassifier(TREE_COUNT)
        else:
            forest = RandomForestRegressor(
                TREE_COUNT, max_features="sqrt", min_samples_leaf=MIN_REGRESSION_LEAF_SIZE
            )
        return EstimatorTrainer.train(replace(self, estimator=forest), split)

    def predict(self, model: Any, rows: Array) -> Prediction:
        if self.outcome.is_categorical:
            scores = compute_log_odds(model.predict_proba(self.x))
        else:
            scores = model.predict(self.x)
        return Prediction(scores, scores, feature_count=self.feature_count)
