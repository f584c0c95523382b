"""The results that users hold. They delegate to `planning` and `reporting`, and never refit."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainsize.arguments import Numbers, require_choice
from trainsize.diagnostics import Check
from trainsize.errors import InputError
from trainsize.options import GOALS, QUERY, TABLES
from trainsize.outcomes.base import OutcomeSpec
from trainsize.planning.case_share import compute_table
from trainsize.planning.plan import Plan
from trainsize.planning.query import QueryOptions, require_case_class
from trainsize.reporting import layout, output
from trainsize.reporting.answers import build_answers
from trainsize.reporting.output import PathName
from trainsize.reporting.traces import Chart
from trainsize.results import serialization, tables
from trainsize.results.records import NextStep, Result, format_labels
from trainsize.results.tables import Estimates

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Reportable:
    """The output methods of both a `Fit` and a `Comparison`.

    No output overwrites the pilot's `input_paths`, and no report or figure the `loaded_paths`.
    """

    _results: tuple[Result, ...]
    input_paths: tuple[Path, ...] = ()
    loaded_paths: tuple[Path, ...] = ()

    @property
    def fits(self) -> dict[str, "Fit"]:
        """Each result as a `Fit`, by its method, its learner, or both if both differ.

        Examples
        --------
        >>> list(fit.fits)
        ['disjoint']
        """
        return {
            label: Fit((result,), self.input_paths, self.loaded_paths)
            for label, result in zip(format_labels(self._results), self._results, strict=True)
        }

    def summary(self, tolerance: Numbers | None = None, *, at: Numbers = (), **goals: Any) -> str:
        """Return the printed summary.

        Parameters
        ----------
        tolerance
            How near its limit the metric must come.
        at
            Also give every measure at these training sizes.
        **goals
            The other options of `Fit.sample_size` and `Fit.plan`. With no goal, the defaults are
            shown. Of several kinds, the first of `tolerance`, `target`, `doubling` and
            `added_value` decides the recommendation.

        Returns
        -------
        str
            The recommendation, its basis, the study, the expected performance and other goals.

        Examples
        --------
        >>> "AUC within 0.03 of its limit" in fit.summary(0.03)
        True
        """
        query = QueryOptions.from_options(tolerance=tolerance, at=at, **goals)
        return layout.format_summary(query.recommend_study(self._results), query.sizes)

    def sizes(self, tolerance: Numbers | None = None, **goals: Any) -> "pd.DataFrame":
        """Return the sample sizes as one table.

        Parameters
        ----------
        tolerance
            How near its limit the metric must come.
        **goals
            The other options of `Fit.sample_size`, such as `target`, `assurance` and `confidence`.
            With no goal, the default ones are shown.

        Returns
        -------
        DataFrame
            A row per method, learner and goal, with the fields of `SampleSize` as columns.

        Examples
        --------
        >>> fit.sizes([0.02, 0.01])[["method", "tolerance"]].values.tolist()
        [['disjoint', 0.02], ['disjoint', 0.01]]
        """
        query = _parse_query(tolerance, goals)
        return tables.build_size_frame(query.apply(self._results), query.goals)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        kind: str = "performance",
        tolerance: float | None = None,
        **goals: Any,
    ) -> "Axes":
        """Plot the curve against the training size.

        Parameters
        ----------
        ax
            Where to draw; by default in a new figure.
        kind
            "performance", or "tolerance" for its distance from the limit.
        tolerance
            How near its limit the metric must come, for the size that is marked.
        **goals
            The other options of `Fit.sample_size` and `Fit.plan`. `metric` is the one drawn.

        Returns
        -------
        Axes
            What was drawn on.

        Examples
        --------
        >>> fit.plot(metric="accuracy").get_ylabel()
        'Expected accuracy'
        """
        from trainsize.reporting.plotting import draw_chart

        return draw_chart(self._build_chart(_parse_query(tolerance, goals), kind), ax)

    def compute_traces(self, kind: str = "performance", **goals: Any) -> Any:
        """Compute the curves, bands and marks that `plot` draws, for another plotting library.

        Parameters
        ----------
        kind, **goals
            As for `plot`.

        Returns
        -------
        list
            A record per method and learner.

        Examples
        --------
        >>> len(fit.compute_traces(target=0.85))
        1
        """
        return self._build_chart(_parse_query(goals.pop("tolerance", None), goals), kind).traces

    def report(
        self, path: PathName | None = None, tolerance: Numbers | None = None, **goals: Any
    ) -> str | None:
        """Write one self-contained HTML page.

        Parameters
        ----------
        path
            The file to write, which may not be one that the result was made from.
        tolerance
            How near its limit the metric must come.
        **goals
            The other options of `Fit.sample_size` and `Fit.plan`. With no goal, the defaults are
            shown. Of several kinds, the first of `tolerance`, `target`, `doubling` and
            `added_value` decides the recommendation.

        Returns
        -------
        str or None
            The page, if there is no `path`.

        Examples
        --------
        >>> fit.report("plan.html")
        """
        html = layout.render_report(_parse_query(tolerance, goals).recommend_study(self._results))
        if path is None:
            return html
        output.check_html_path(path)
        output.write_file(path, html, self.input_paths + self.loaded_paths)
        return None

    def save_figure(self, path: PathName, tolerance: float | None = None, **goals: Any) -> None:
        """Write the report's figure alone.

        Parameters
        ----------
        path
            The file to write, ending in .svg, .pdf or .png.
        tolerance
            How near its limit the metric must come, for the size that is marked.
        **goals
            As for `report`.

        Examples
        --------
        >>> fit.save_figure("curve.svg", target=0.85)
        """
        from trainsize.reporting.plotting import render_chart

        chart = self._build_chart(_parse_query(tolerance, goals))
        image = render_chart(chart, output.get_figure_format(path))
        output.write_file(path, image, self.input_paths + self.loaded_paths)

    def to_json(self, tolerance: Numbers | None = None, *, at: Numbers = (), **goals: Any) -> str:
        """Serialise the answers, and all that `load` needs.

        Parameters
        ----------
        tolerance
            How near its limit the metric must come, for the sizes among the answers.
        at
            Also give every measure at these training sizes.
        **goals
            As for `summary`. What `load` reads back depends on no goal.

        Returns
        -------
        str
            JSON, in the format that the reference describes.

        Examples
        --------
        >>> fit.to_json()[:23]
        '{"format": "trainsize",'
        """
        query = QueryOptions.from_options(tolerance=tolerance, at=at, **goals)
        answers = build_answers(self._results, query)
        return serialization.serialize_results(self._results, isinstance(self, Comparison), answers)

    def save(self, path: PathName, tolerance: Numbers | None = None, **goals: Any) -> None:
        """Write `to_json()`, leaving any earlier file intact if that fails.

        Parameters
        ----------
        path
            The file to write, which may not be one of the pilot's.
        tolerance
            How near its limit the metric must come, for the sizes among the answers.
        **goals
            As for `to_json`.

        Examples
        --------
        >>> fit.save("plan.json")
        """
        QUERY.require_known(goals)
        output.write_file(path, self.to_json(tolerance, **goals), self.input_paths)

    def _build_chart(self, query: QueryOptions, kind: str = "performance") -> Chart:
        return Chart.from_recommendation(query.recommend_study(self._results), kind)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return layout.render_notebook(QueryOptions.from_options().recommend_study(self._results))


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Reportable):
    """A curve of performance against training size, from a pilot, a paper or a simulation.

    It comes from `estimate`, `from_reported`, `monte_carlo` or `load`. What cannot be estimated is
    None or NaN. A table with NaN says why in its `attrs["reason"]`.

    Examples
    --------
    >>> import trainsize as ts
    >>> fit = ts.estimate(ts.GaussianPopulation(covariance="ar1").draw(150, rng=0), n_repeats=4)
    >>> fit.method
    'disjoint'
    """

    @property
    def method(self) -> str:
        """The method's name.

        Examples
        --------
        >>> fit.method
        'disjoint'
        """
        return self._result.method

    @property
    def learner(self) -> str:
        """The name of the model being planned for.

        Examples
        --------
        >>> fit.learner
        'lasso'
        """
        return self._result.learner

    @property
    def outcome(self) -> OutcomeSpec:
        """The kind of outcome, with its metrics and classes.

        Examples
        --------
        >>> fit.outcome.name
        'binary'
        """
        return self._result.outcome

    @property
    def pilot_size(self) -> int | None:
        """The samples of the pilot or the published study; None for a simulation.

        Examples
        --------
        >>> fit.pilot_size
        150
        """
        return self._result.pilot_size

    @property
    def notes(self) -> tuple[str, ...]:
        """What was dropped, imputed, transformed or chosen, without the samples' ids.

        Examples
        --------
        >>> all(isinstance(note, str) for note in fit.notes)
        True
        """
        return tuple(map(str, self._result.notes))

    @property
    def reason(self) -> str | None:
        """Why the pilot gets no size, gain or limit; None if it does get them.

        Examples
        --------
        >>> fit.reason is None
        True
        """
        return self._result.format_failure_reason()

    @property
    def next_step(self) -> NextStep | None:
        """What the default method can still say of a pilot with no signal; otherwise None.

        Examples
        --------
        >>> fit.next_step is None
        True
        """
        return self._result.method_result.next_step

    @property
    def limit(self) -> "pd.Series[float]":
        """Each metric as n grows without bound. `performance(inf)` has their bounds.

        Examples
        --------
        >>> list(fit.limit.index)
        ['slope', 'auc', 'accuracy']
        """
        return tables.build_asymptote_series(self._result)

    @property
    def table(self) -> "pd.DataFrame":
        """What was measured, a row per training size.

        Examples
        --------
        >>> fit.table["n"].iloc[-1].item()
        120.0
        """
        return tables.build_measurement_frame(self._result)

    @property
    def features(self) -> "pd.Series[float]":
        """The selection frequency of each of the 20 most selected features, by name.

        Target leakage shows here as a feature that is not a gene. The models are those trained on
        four fifths of the pilot. It is empty for a learner that selects no features.

        Examples
        --------
        >>> bool(fit.features.iloc[0] > 0.9)
        True
        """
        return tables.build_feature_series(self._result)

    @property
    def adequacy(self) -> tuple[Check, ...]:
        """The checks of the pilot, each with a verdict and a plain sentence.

        Examples
        --------
        >>> [check.name for check in fit.adequacy[:3]]
        ['Signal', 'Overlap', 'Pilot size']
        """
        return tuple(self._result.method_result.diagnostics.checks)

    def sample_size(
        self,
        tolerance: Numbers | None = None,
        metric: str | None = None,
        *,
        target: Numbers | None = None,
        doubling: Numbers | None = None,
        added_value: Numbers | None = None,
        specificity: float | None = None,
        assurance: float | None = None,
        confidence: float | None = None,
        case_share: float | None = None,
    ) -> Any:
        """Compute the training size for a `tolerance`, `target`, `doubling` or `added_value`.

        With no goal, it is the size past which twice the samples add less than 0.02 of AUC, or
        0.01 of concordance.

        Parameters
        ----------
        tolerance
            How near its limit the metric must come.
        metric
            By default the outcome's main one: "auc" for classes, and "concordance" for survival
            and continuous outcomes. Classes also have "accuracy", two classes "slope" (the log
            odds per SD), and continuous outcomes "r2".
        target
            A value of the metric to reach.
        doubling
            Asks for the size past which twice the samples add less than this.
        added_value
            Asks for the size at which the features add this much to the covariates alone.
        specificity
            For two classes. It makes the goal one of the sensitivity at this specificity.
        assurance
            The probability, such as 0.8, that the finished study meets the goal. It counts both the
            curve's uncertainty and the variability between studies. Without it, the size is for the
            average study on the estimated curve. A pilot can assure at most 0.99.
        confidence
            The level of the bounds; by default that of the analysis.
        case_share
            The fraction of cases, or for survival of events, in the future study; by default the
            pilot's. Accuracy and calibration are unavailable at another fraction.

        Returns
        -------
        SampleSize or list of SampleSize
            A list, if the goal was passed as several values.

        Examples
        --------
        >>> size = fit.sample_size(0.02, metric="auc")
        >>> size.low <= size.n <= size.high
        True
        """
        query = QueryOptions.from_options(**GOALS.pop_from(locals()))
        sizes = query.compute_sizes(self._result)
        return sizes if query.goals.has_lists else sizes[0]

    def plan(self, tolerance: float | None = None, **options: Any) -> Plan:
        """Plan the whole study: training and validation sets, the samples to recruit, the cost.

        With a goal, or none, training is what `sample_size` gives. Validation is then sized for the
        performance expected at that training size: by default for a 95% interval 0.1 wide, with at
        least 100 events. With a `total` or a `budget`, the plan is the split that has the highest
        expected lower confidence limit in validation.

        Parameters
        ----------
        tolerance
            As for `Fit.sample_size`.
        **options
            One goal and a `case_share`, as for `Fit.sample_size`, and any of these.

            - `total` or `budget`: the samples, or the money, for the whole study.
            - `cost`: the price of a sample. For two classes, `case_cost` and `control_cost`.
            - `failure_rate`: the fraction of recruited samples that give no usable profile.
            - `count_pilot`: count the pilot toward training. It never counts toward validation.
            - `auc_width` or `concordance_width`: the width of the validated 95% interval.
            - `slope_width`, `oe_width`: also require these criteria of `validation_size`.
            - `validation_events`: the minimum of events, or of the rarer class, in validation.

        Returns
        -------
        Plan
            The study and its expected performance, or the reason why there is none.

        Examples
        --------
        >>> plan = fit.plan(target=0.85, cost=200, failure_rate=0.1)
        >>> plan.training == fit.sample_size(target=0.85).n
        True
        >>> fit.plan(budget=60_000, case_cost=300, control_cost=100).cost <= 60_000
        True
        """
        return _parse_query(tolerance, options).build_plan(self._result)

    def performance(
        self, n: Numbers, *, confidence: float | None = None, case_share: float | None = None
    ) -> "pd.DataFrame":
        """Return the expected performance at some training sizes.

        Parameters
        ----------
        n
            One or several sizes. Infinity gives the limit.
        confidence
            The level of the bounds; by default that of the analysis.
        case_share
            The fraction of cases, or of events, in the future study; by default the pilot's.

        Returns
        -------
        DataFrame
            A row per size, and for each metric a column with its `_low` and `_high`.

        Examples
        --------
        >>> list(fit.performance([200, 400]).columns[3:6])
        ['auc', 'auc_low', 'auc_high']
        """
        return self._build_table(case_share, tables.estimate_performance, n, confidence)

    def gain(
        self,
        multiples: Numbers = TABLES["multiples"].default,
        *,
        confidence: float | None = None,
        case_share: float | None = None,
    ) -> "pd.DataFrame":
        """Return the performance that more samples would add.

        Parameters
        ----------
        multiples
            Of the pilot's size, or of the smallest size simulated.
        confidence, case_share
            As for `performance`.

        Returns
        -------
        DataFrame
            As for `performance`, less the performance at that starting size.

        Examples
        --------
        >>> list(fit.gain().index)
        [300, 600]
        """
        return self._build_table(case_share, tables.estimate_gain, multiples, confidence)

    def covariates_alone(
        self, n: Numbers, *, confidence: float | None = None, case_share: float | None = None
    ) -> "pd.DataFrame":
        """Return the expected performance of an unpenalised model of the covariates alone.

        It is available even where the features show no signal beyond the covariates.

        Parameters
        ----------
        n
            One or several training sizes. Infinity gives the limit.
        confidence, case_share
            As for `performance`.

        Returns
        -------
        DataFrame
            As for `performance`.

        Examples
        --------
        >>> import trainsize as ts
        >>> with_covariate = ts.GaussianPopulation(covariate=True).draw(150, rng=0)
        >>> clinical = ts.estimate(with_covariate, n_repeats=4)
        >>> bool(clinical.covariates_alone(300).auc[300] < clinical.performance(300).auc[300])
        True
        """
        return self._build_table(case_share, tables.estimate_covariate_performance, n, confidence)

    def added_value(
        self, n: Numbers, *, confidence: float | None = None, case_share: float | None = None
    ) -> "pd.DataFrame":
        """Return what the features add to the covariates: `performance` less `covariates_alone`.

        Parameters
        ----------
        n
            One or several training sizes. Infinity gives the limit.
        confidence, case_share
            As for `performance`.

        Returns
        -------
        DataFrame
            As for `performance`. The bounds are those of the difference.

        Examples
        --------
        >>> import trainsize as ts
        >>> with_covariate = ts.GaussianPopulation(covariate=True).draw(150, rng=0)
        >>> clinical = ts.estimate(with_covariate, n_repeats=4)
        >>> bool(clinical.added_value(300).auc_low[300] > 0)
        True
        """
        return self._build_table(case_share, tables.estimate_added_value, n, confidence)

    def calibration(
        self, n: Numbers, *, confidence: float | None = None, case_share: float | None = None
    ) -> "pd.DataFrame":
        """Return the accuracy of the predicted risks, for the lasso or ridge with two classes.

        The calibration slope is that of the median study whose model is not empty. Below 1 the
        risks are too extreme, and above 1 too cautious. The Brier score is their mean squared
        error.

        Parameters
        ----------
        n
            One or several training sizes. Infinity gives the limit.
        confidence, case_share
            As for `performance`.

        Returns
        -------
        DataFrame
            A row per size, with `calibration_slope` and `brier`, each with its `_low` and `_high`.

        Examples
        --------
        >>> list(fit.calibration([200, 400]).columns[::3])
        ['calibration_slope', 'brier']
        """
        return self._build_table(case_share, tables.estimate_calibration, n, confidence)

    def sensitivity(
        self,
        n: Numbers,
        specificity: float,
        *,
        confidence: float | None = None,
        case_share: float | None = None,
    ) -> "pd.DataFrame":
        """Return the expected sensitivity of a two-class model at a specificity.

        Parameters
        ----------
        n
            One or several training sizes. Infinity gives the limit.
        specificity
            The fraction of controls that the cut-off classifies correctly, such as 0.9.
        confidence, case_share
            As for `performance`.

        Returns
        -------
        DataFrame
            A row per size, with `sensitivity` and its `_low` and `_high`.

        Examples
        --------
        >>> fit.sensitivity([200, 400], specificity=0.9).sensitivity.is_monotonic_increasing
        True
        """
        require_case_class(self.outcome, specificity=specificity)
        return self._build_table(
            case_share, tables.estimate_sensitivity, n, specificity, confidence
        )

    def predictive_values(
        self, n: Numbers, *, prevalence: float | None = None, confidence: float | None = None
    ) -> "pd.DataFrame":
        """Return the sensitivity, specificity, PPV and NPV of predicting the likelier class.

        Parameters
        ----------
        n
            One or several training sizes.
        prevalence
            The fraction of cases where the classifier will be used; by default the pilot's.
        confidence
            The level of the bounds; by default that of the analysis.

        Returns
        -------
        DataFrame
            A row per size, and for each rate a column with its `_low` and `_high`.

        Examples
        --------
        >>> list(fit.predictive_values(300, prevalence=0.1).columns[::3])
        ['sensitivity', 'specificity', 'ppv', 'npv']
        """
        self.outcome.require_case_class("predictive_values")
        return tables.convert_to_frame(
            tables.estimate_predictive_values(self._result, n, prevalence, confidence)
        )

    def share_within(
        self, tolerance: float, n: Numbers, metric: str | None = None
    ) -> "pd.Series[float]":
        """Return the probability that a study comes within `tolerance` of the limit.

        Parameters
        ----------
        tolerance
            How near its limit the metric must come.
        n
            One or several training sizes.
        metric
            By default the outcome's main one.

        Returns
        -------
        Series
            The probability at each size.

        Examples
        --------
        >>> fit.share_within(0.02, [200, 2000]).is_monotonic_increasing
        True
        """
        return tables.convert_to_frame(
            tables.estimate_probability_within(self._result, tolerance, n, metric)
        )["share"]

    @property
    def _result(self) -> Result:
        return self._results[0]

    def _build_table(
        self, case_share: float | None, compute: Callable[..., Estimates], *arguments: Any
    ) -> "pd.DataFrame":
        require_case_class(self.outcome, case_share=case_share)
        return tables.convert_to_frame(compute_table(self._result, case_share, compute, *arguments))


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Reportable):
    """Several methods or learners on one pilot, from `compare`.

    Index it for a `Fit` by what differs: "eiv", "ridge", or "disjoint, ridge" if both do.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.compare(pilot, ["disjoint", "learning_curve"], n_repeats=4)["learning_curve"].method
    'learning_curve'
    """

    def __getitem__(self, name: str) -> Fit:
        return self.fits[require_choice("name", name, self.fits)]


def load(path: PathName) -> Any:
    """Open a saved result, of this release or an earlier one.

    Parameters
    ----------
    path
        A file from `save`, or from the command's --save or --json.

    Returns
    -------
    Fit or Comparison
        Whichever was saved.

    Examples
    --------
    >>> import trainsize as ts
    >>> fit.save("plan.json")
    >>> ts.load("plan.json").sample_size(0.02) == fit.sample_size(0.02)
    True
    """
    path = Path(path).expanduser()
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return parse_result(content, str(path), loaded_paths=(path.resolve(),))


def parse_result(
    json_text: str | bytes,
    source_name: str,
    input_paths: tuple[Path, ...] = (),
    loaded_paths: tuple[Path, ...] = (),
) -> Fit | Comparison:
    """Restore the output of `to_json`. An error names it as `source_name`."""
    saved = serialization.deserialize_results(json_text, source_name)
    result_class = Comparison if saved.comparison else Fit
    return result_class(saved.results, input_paths, loaded_paths)


def _parse_query(tolerance: Numbers | None, options: dict[str, Any]) -> QueryOptions:
    """Parse the keywords of a call that takes no `at`."""
    QUERY.require_known(options)
    return QueryOptions.from_options(tolerance=tolerance, **options)
