"""The calls that need no pilot: a size from a fold change, and a curve from a published AUC."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from trainsize.errors import InputError, format_value
from trainsize.methods.formula.design import Assumptions, wrap_paragraphs
from trainsize.methods.formula.size import compute_worst_case_size
from trainsize.options import FORMULA, FORMULA_PLAN, PLAN, REPORTED, PlanOptions
from trainsize.planning.plan import Plan, plan_formula_study
from trainsize.reporting import output
from trainsize.reporting.output import PathName
from trainsize.results.records import SampleSize

if TYPE_CHECKING:
    from trainsize.fit import Fit

MIN_CLASS_SIZE = 5  # for a published AUC


@dataclass(frozen=True, repr=False)
class FormulaSize(SampleSize):
    """What `formula` returns: a `SampleSize` that knows its assumptions, and can plan and report.

    Attributes
    ----------
    assumptions
        The standardised `fold_change` as it was used, the `plain_fold_change` and `sd` if they
        were passed, `observed`, `n_features`, `prevalence` and `variant`.

    Examples
    --------
    >>> import trainsize as ts
    >>> size = ts.formula(tolerance=0.1, fold_change=2, sd=0.5, n_features=22_000)
    >>> size.assumptions.fold_change
    2.0
    >>> size.plan(cost=100).training == size.n
    True
    """

    assumptions: Assumptions = field(kw_only=True)

    def plan(self, **options: Any) -> Plan:
        """Add a validation set, the samples to recruit and their cost.

        Parameters
        ----------
        **options
            The prices, `failure_rate`, widths and `validation_events` of `Fit.plan`.

        Returns
        -------
        Plan
            The study, with validation sized for the AUC when a single feature differs.
        """
        return plan_formula_study(self, self.assumptions, _parse_plan_options(options))

    def report(self, path: PathName | None = None, **options: Any) -> str | None:
        """Write one self-contained HTML page.

        Parameters
        ----------
        path
            The file to write.
        **options
            As for `plan`.

        Returns
        -------
        str or None
            The page, if there is no `path`.
        """
        from trainsize.reporting import formula

        html = formula.render_formula_report(self, self.assumptions, _parse_plan_options(options))
        if path is None:
            return html
        output.check_html_path(path)
        output.write_file(path, html)
        return None

    def save_figure(self, path: PathName, **options: Any) -> None:
        """Write the report's figure alone.

        Parameters
        ----------
        path
            The file to write, ending in .svg, .pdf or .png.
        **options
            As for `report`, so that both can take the same options.
            They do not change the figure.
        """
        from trainsize.reporting import formula, plotting

        _parse_plan_options(options)
        chart = formula.build_formula_chart(self, self.assumptions)
        output.write_file(path, plotting.render_chart(chart, output.get_figure_format(path)))

    def __repr__(self) -> str:
        return wrap_paragraphs(super().__repr__(), str(self.assumptions))


def formula(
    tolerance: float,
    fold_change: float,
    n_features: int,
    prevalence: float = 0.5,
    variant: str = "averaged",
    *,
    sd: float | None = None,
    observed: bool = False,
) -> FormulaSize:
    """Compute the training size for two classes from a fold change, with no pilot.

    It is the size at which the expected accuracy is within `tolerance` of the best possible,
    however many features differ by that fold change. The features are independent and normal, and
    the classifier adds up those that a t test selects.

    Parameters
    ----------
    tolerance
        How near the best possible accuracy to come. It must be below the smaller class's
        fraction, or predicting the larger class for every sample would meet it.
    fold_change
        With `sd`, the ratio of expression between the classes, as in a simulated population: 2 is
        twice as much. Without it, a standardised fold change: 2 is class means 2 SDs apart.
    n_features
        The number of features measured.
    prevalence
        The fraction of cases (class 1).
    variant
        "averaged" allows for the variability of feature selection. "2008" and "2007" are the
        algorithms as those papers print them.
    sd
        The SD of log2 expression within a class. It makes the fold change a plain ratio.
    observed
        The fold change is the largest seen in earlier data, so its effect is shrunk by 0.8.

    Returns
    -------
    FormulaSize
        The size `n`, or None and the `reason`. It can also `plan` the study and `report` it.

    References
    ----------
    Dobbin KK, Simon RM (2007). Sample size planning for developing classifiers using
    high-dimensional DNA microarray data. Biostatistics 8:101-117.

    Dobbin KK, Zhao Y, Simon RM (2008). How large a training set is needed to develop a classifier
    for microarray data? Clinical Cancer Research 14:108-114.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.formula(tolerance=0.1, fold_change=2, sd=0.625, n_features=22_000).n
    47
    >>> ts.formula(tolerance=0.1, fold_change=1.6, n_features=22_000).n
    47
    """
    FORMULA["observed"].validate(observed)
    assumptions = Assumptions.from_options(
        fold_change, sd, n_features, prevalence, variant, observed
    )
    size = compute_worst_case_size(tolerance, assumptions.design)
    return FormulaSize(**vars(size), assumptions=assumptions)


def from_reported(*, auc: float, n: int, prevalence: float = 0.5, confidence: float = 0.9) -> "Fit":
    """Predict a learning curve from a published cross-validated AUC and its sample size.

    The study should resemble yours in outcome, patients and assay. Its features must have been
    selected inside the cross-validation: otherwise its AUC is too high, and so is this curve.

    Parameters
    ----------
    auc
        The cross-validated AUC. One that chance could give with `n` samples gets no size.
    n
        The published study's samples, in both classes together. Count each patient once.
    prevalence
        The fraction of cases among them.
    confidence
        The level of the intervals.

    Returns
    -------
    Fit
        The curve, from half of `n` upward. It answers as that of a pilot does.

    Examples
    --------
    >>> import trainsize as ts
    >>> published = ts.from_reported(auc=0.78, n=90, prevalence=0.5)
    >>> published.sample_size(target=0.8).n > 90
    True
    """
    # Imported here, so that `formula` starts without them.
    from importlib import metadata

    from trainsize.fit import Fit
    from trainsize.methods import reported
    from trainsize.outcomes import binary
    from trainsize.results.records import Result, Source

    values = {"auc": auc, "n": n, "prevalence": prevalence, "confidence": confidence}
    auc, n, prevalence, confidence = REPORTED.validate(values).values()
    minority_count = round(n * min(prevalence, 1 - prevalence))
    if minority_count < MIN_CLASS_SIZE:
        raise InputError(
            f"With `n={n}` and `prevalence={prevalence:g}`, the smaller class has {minority_count} "
            f"of the {MIN_CLASS_SIZE} samples that an AUC needs at least. Give the fraction of "
            "cases in the published study, not in the population."
        )

    study = reported.ReportedStudy(auc, n, prevalence)
    result = Result(
        source=Source.REPORTED,
        method=reported.NAME,
        method_result=study.estimate(),
        outcome=binary.build_spec(("controls", "cases"), prevalence),
        method_description=study.describe_method(),
        n_features=0,
        settings=dict(vars(study)),
        versions={name: metadata.version(name) for name in ("trainsize", "numpy", "scipy")},
        confidence=confidence,
        pilot_size=n,
    )
    return Fit((result,))


def _parse_plan_options(options: dict[str, Any]) -> PlanOptions:
    for name, value in PLAN.validate(options).items():
        if name not in FORMULA_PLAN and value != PLAN[name].default:
            raise InputError(
                f"`{name}={format_value(value)}` does not apply to the formula, which is for two "
                "classes and has no pilot or curve of AUC. Plan from a reported AUC or a simulated "
                "population."
            )
    return PlanOptions(**options)
