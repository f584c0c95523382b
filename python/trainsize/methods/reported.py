"""A learning curve from a published cross-validated AUC alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from trainsize.diagnostics import Diagnostic, Diagnostics, Status, format_message
from trainsize.methods.disjoint.extrapolation import extrapolate_curve
from trainsize.methods.disjoint.meta_model import HELD_OUT, SIZE, CurveMetaModel
from trainsize.methods.disjoint.risks import RiskModels
from trainsize.metrics import ACCURACY, AUC, SLOPE
from trainsize.outcomes import binary
from trainsize.outcomes.binormal import SlopeScale
from trainsize.results.curve import Curve
from trainsize.results.records import MethodDescription, MethodResult, convert_arrays_to_columns
from trainsize.stats.scores import SIGNAL_Z

NAME = "reported"
MIN_MULTIPLE = 0.5  # of the published size; the curve was not validated below it


@dataclass(frozen=True)
class ReportedStudy:
    """The published figures of a study with two classes."""

    auc: float
    n: int
    prevalence: float

    @property
    def effective_size(self) -> float:
        return 4 * self.n * self.prevalence * (1 - self.prevalence)

    @property
    def signal_z(self) -> float:
        """The Mann-Whitney statistic of the AUC against chance level."""
        pair_count = self.n**2 * self.prevalence * (1 - self.prevalence)
        return (self.auc - AUC.chance_level) / math.sqrt((self.n + 1) / (12 * pair_count))

    @property
    def meta_features(self) -> dict[str, float]:
        return {HELD_OUT: float(AUC.apply_link(self.auc)), SIZE: math.log(self.effective_size)}

    def predict_auc_curve(self, model: CurveMetaModel) -> Curve:
        # With one measured size, the model's curve is used unchanged down to that size.
        sizes, aucs = np.array([MIN_MULTIPLE * self.n]), np.array([self.auc])
        return extrapolate_curve(model, self.meta_features, AUC, self.n, sizes, aucs)

    def estimate(self) -> MethodResult:
        """Predict the AUC, and the other metrics of a Gaussian score at its best cut-off."""
        model, scale = CurveMetaModel.load(NAME), SlopeScale(self.prevalence)
        curve = self.predict_auc_curve(model)
        values = scale.convert_rates(AUC.name, curve.values[AUC.name])
        return MethodResult(
            curve=replace(
                curve,
                values=values,
                tolerance_ratios=dict.fromkeys(values, curve.tolerance_ratios[AUC.name]),
            ),
            table={"n": [float(self.n)], AUC.name: [self.auc]},
            points=convert_arrays_to_columns(scale.convert_rates(AUC.name, np.array([self.auc]))),
            diagnostics=self._run_diagnostics(model),
            sd_ratios=RiskModels.load().spread.draw_ratios(measured=1, effective_size=0),
            unavailable_reasons={"calibration": Diagnostic.note("calibration_not_reported")},
        )

    def describe_method(self) -> MethodDescription:
        return MethodDescription(
            title=format_message("reported_method_title"),
            learner=format_message("reported_method_learner"),
            procedure=format_message(
                "reported_method_procedure", auc=self.auc, n=self.n, prevalence=self.prevalence
            ),
        )

    def _run_diagnostics(self, model: CurveMetaModel) -> Diagnostics:
        diagnostics, values = Diagnostics(), {"auc": self.auc, "n": self.n, "z": self.signal_z}
        if self.signal_z < SIGNAL_Z:
            metrics = [metric.name for metric in (SLOPE, AUC, ACCURACY)]
            check = Diagnostic.fail("reported_no_signal", **values)
            diagnostics.add(check, metrics, Status.NO_SIGNAL)
            return diagnostics
        if self.auc < AUC.weak_threshold:
            diagnostics.add(Diagnostic.warn("reported_weak_signal", **values))
        else:
            diagnostics.add(Diagnostic.passed("reported_signal_detected", **values))
        diagnostics.add(Diagnostic.warn("reported_selection_bias"))
        if self.auc >= binary.SEPARABLE_AUC:
            check = Diagnostic.fail("reported_separable", label=SLOPE.label)
            diagnostics.add(check)
            diagnostics.mark_unbounded(SLOPE.name, check)
        if model.compute_range_excesses(self.meta_features)[SIZE]:
            diagnostics.add(Diagnostic.warn("reported_outside_calibration_range"))
        return diagnostics
