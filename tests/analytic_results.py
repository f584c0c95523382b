"""Results whose curves and checks are known exactly."""

from dataclasses import replace

import numpy as np
from scipy.stats import norm

from trainsize.diagnostics import Diagnostic, Diagnostics, Status
from trainsize.results.curve import Curve, UncertaintyType, build_size_grid

METRICS = ("auc", "accuracy", "slope")
QUANTILES = np.append(0, norm.ppf((np.arange(100) + 0.5) / 100))
NO_SIGNAL = Diagnostic.fail("no_signal", scope="", label="AUC", value=0.5, z=0.1, threshold=1.96)


def build_analytic_result(fit, asymptote=0.85, scale=7.71, sd=0.02, **changes):
    """Build an AUC of `asymptote - scale / n`, to which doubling adds 0.02 at `n = 25 * scale`."""
    sizes = build_size_grid(40)
    scales = scale * np.exp(10 * sd * QUANTILES)
    aucs = (asymptote + sd * QUANTILES)[:, None] - scales[:, None] / np.append(sizes, np.inf)
    values, ratios = dict.fromkeys(METRICS, aucs), {"auc": np.ones((1, 1))}
    curve = Curve(sizes, values, "{level} interval", UncertaintyType.POPULATION, ratios)
    return replace(
        fit._result, method_result=replace(fit._result.method_result, curve=curve), **changes
    )


def replace_checks(result, *checks, status=Status.NO_SIGNAL):
    """Return `result` with only `checks`. A failed one makes it not estimable, with `status`."""
    diagnostics = Diagnostics()
    for check in checks:
        diagnostics.add(check, METRICS if check.severity == "fail" else (), status)
    return replace(result, method_result=replace(result.method_result, diagnostics=diagnostics))
