"""The content of a report as text, with its methods paragraph. `layout` only arranges it."""

from collections.abc import Sequence
from dataclasses import dataclass

from trainsize.diagnostics import format_message, format_money
from trainsize.planning.case_share import get_pilot_position
from trainsize.planning.recommendation import Basis, Recommendation, build_stages_by_size
from trainsize.planning.recruitment import Stage
from trainsize.reporting import sentences, tables
from trainsize.reporting.formatting import (
    format_model,
    format_number,
    format_purpose,
    format_result_names,
    join_items,
    join_sentences,
)
from trainsize.reporting.study import PlanFormatter, describe_follow_up
from trainsize.reporting.tables import BRIER_DIGITS, SLOPE_DIGITS, Table
from trainsize.results.curve import UncertaintyType
from trainsize.results.records import CALIBRATION_SLOPE, Result, Source
from trainsize.results.sizing import list_round_sizes
from trainsize.results.tables import estimate_calibration

NO_PREPROCESSING = "Nothing was dropped, imputed or transformed."
VALIDATION_RESIZED = "The validation set is sized afresh for the performance expected."
VALIDATION_FIXED = (
    "The validation set stays as planned, so more training would exceed your budget or total."
)

# By code, the reference that the template of a check cites.
CHECK_REFERENCES = {"condition_1_unmet": "safo_reference", "condition_2_unmet": "safo_reference"}


@dataclass(frozen=True)
class Overview:
    """The part that every view shows. `basis` has a paragraph for each topic."""

    purpose: str
    subject: str
    decision: str
    basis: dict[str, str]
    cautions: list[str]
    study: Table | None
    tables: list[Table]
    recruitment: str | None = None
    features: str | None = None


@dataclass(frozen=True)
class Slider:
    """By label, a cell for each of the training `sizes`."""

    sizes: list[int]
    cells: dict[str, list[str]]
    initial_size: int
    note: str


@dataclass(frozen=True)
class Appendix:
    """The part that only the page shows, for a reader who checks or cites the plan."""

    caption: str
    slider: Slider | None
    definitions: list[str]
    methods: list[str]
    references: list[str]
    checks: Table | None = None
    preprocessing: Sequence[str] = ()
    settings: Sequence[str] = ()


def build_overview(recommendation: Recommendation, brief: bool) -> Overview:
    result, study = recommendation.result, _create_plan_formatter(recommendation)
    performance = tables.build_performance_table(recommendation, brief)
    if len(recommendation.results) > 1:
        candidates = [tables.build_comparison_table(recommendation), performance]
    else:
        candidates = [performance, tables.build_goals_table(recommendation, brief)]
    basis = _describe_basis(recommendation, study)
    return Overview(
        purpose=format_purpose(result.outcome),
        subject=sentences.describe_analysis(result),
        decision=_format_decision(recommendation, study),
        basis={topic: paragraph for topic, paragraph in basis.items() if paragraph},
        cautions=sentences.list_cautions(recommendation),
        study=study.build_table() if study else None,
        tables=[table for table in candidates if table],
        recruitment=study.format_recruitment() if study else None,
        features=sentences.describe_features(result),
    )


def build_appendix(recommendation: Recommendation, size_range: tuple[float, float]) -> Appendix:
    """Build the appendix, with a slider over the figure's `size_range`."""
    result, study = recommendation.result, _create_plan_formatter(recommendation)
    notes = list(map(str, result.notes)) or [NO_PREPROCESSING]
    return Appendix(
        caption=_format_caption(recommendation),
        slider=_build_slider(recommendation, *size_range),
        definitions=tables.list_definitions(recommendation),
        methods=format_methods(recommendation, study),
        references=list_references(recommendation, study),
        checks=tables.build_checks_table(recommendation.results),
        preprocessing=notes if result.source is Source.PILOT else [],
        settings=list(map(_format_settings, recommendation.results)),
    )


def format_recruitment_cells(studies: Sequence[Sequence[Stage]]) -> dict[str, list[str]]:
    """Format the recruits and any cost of each study, from its stages."""
    recruits = [sum(stage.recruit for stage in stages) for stages in studies]
    cells = {"Samples to recruit in all": [f"{count:,}" for count in recruits]}
    if studies[0][0].cost is not None:
        costs = [sum(stage.cost or 0 for stage in stages) for stages in studies]
        cells["Cost"] = list(map(format_money, costs))
    return cells


def format_methods(recommendation: Recommendation, study: PlanFormatter | None) -> list[str]:
    """Format the procedure, the results, the validation and the limitations."""
    result, source = recommendation.result, sentences.describe_source(recommendation.result)
    has_pilot = result.source is Source.PILOT
    procedure = [
        study.format_methods_opening() if study else None,
        # The procedure of any other source describes that source.
        f"The training size was assessed from {source.phrase}." if has_pilot else None,
        result.method_description.procedure,
        result.method_description.learner,
        *sentences.list_conditions(result),
    ]
    results = [*_describe_learners(recommendation), *_describe_results(recommendation)]
    validation: list[str | None] = []
    if study:
        validation = [
            study.format_methods_validation(),
            "It is not sized to test the gain over the covariates." if result.covariates else None,
            study.format_methods_recruitment(),
        ]
    limitations: list[str | None] = []
    if recommendation.training:
        limitations += [source.assumption, describe_follow_up(result.outcome), source.limitation]
    if has_pilot:
        limitations += [check.sentence for check in result.concerns]
    limitations.append(
        describe_software(result.versions.get("trainsize"), result.settings.get("seed"))
    )
    return [join_sentences(part) for part in (procedure, results, validation, limitations) if part]


def list_references(recommendation: Recommendation, study: PlanFormatter | None) -> list[str]:
    result = recommendation.result
    codes = [
        CHECK_REFERENCES[check.code] for check in result.concerns if check.code in CHECK_REFERENCES
    ]
    codes += study.references if study else []
    return sorted({*result.method_description.references, *map(format_message, codes)})


def describe_software(version: str | None, seed: int | None = None) -> str:
    suffix = "" if seed is None else f", with random seed {seed}"
    return f"{join_sentences(['Calculations used trainsize', version])}{suffix}."


def _create_plan_formatter(recommendation: Recommendation) -> PlanFormatter | None:
    if recommendation.plan.training is None:
        return None
    outcome = recommendation.result.outcome
    return PlanFormatter(recommendation.plan, outcome, recommendation.plan_options)


def _format_decision(recommendation: Recommendation, study: PlanFormatter | None) -> str:
    result = recommendation.result
    match recommendation.basis:
        case Basis.NOT_ESTIMABLE:
            source = sentences.SOURCE_NAMES[result.source]
            return f"No sample size can be estimated from this {source}."
        case Basis.NO_SPLIT:
            return "No study can be planned for this budget or total."
        case Basis.GOAL_UNREACHABLE:
            return "No training size can be recommended for this goal."
    model = format_model(result) if recommendation.has_several_learners else None
    if study:
        return study.format_decision(model)
    return join_sentences(["Train", model, f"on {recommendation.training:,} samples."])


def _describe_basis(
    recommendation: Recommendation, study: PlanFormatter | None
) -> dict[str, str | None]:
    result, n = recommendation.result, recommendation.training
    explanation = sentences.explain_size(recommendation)
    if not result.is_estimable:
        return {
            "Why": explanation,
            "Covariates": sentences.describe_covariates(recommendation, result.pilot_size or 0),
            **sentences.describe_next_steps(result),
        }
    ranking = sentences.describe_ranking(recommendation)
    if n is None:
        return {"Why": explanation, "Which learner": ranking}
    if len({other.method for other in recommendation.results}) > 1:
        explanation += " The other methods are set beside this one below."
    return {
        "Which learner": ranking,
        "Why this size": explanation,
        "What to expect": sentences.describe_performance(recommendation, n),
        "Using the pilot": sentences.describe_pilot_reuse(recommendation),
        "Beyond the covariates": sentences.describe_covariates(recommendation, n),
        "Validation": study.explain_validation() if study else recommendation.plan.reason,
    }


def _format_caption(recommendation: Recommendation) -> str:
    result, results = recommendation.result, recommendation.results
    label = recommendation.metric.label
    if not result.is_estimable:
        return f"The {label} on samples that the model had not seen. No curve is drawn through it."
    parts = [f"The {label} to expect in new samples, by the size of the training set."]
    if len(results) > 1:
        name = format_result_names(results)[results.index(result)]
        parts.append(f"The band is the {recommendation.interval} of one curve ({name}).")
    if result.source is Source.PILOT:
        parts.append("Points are models trained on part of the pilot and tested on the rest.")
    if result.pilot_proportions:
        parts.append("They stand at the sizes that are equivalent in the planned study.")
    if result.curve.uncertainty_type is UncertaintyType.POPULATION:
        parts.append(sentences.explain_shrinkage(result))
    return join_sentences(parts)


def _build_slider(recommendation: Recommendation, low: float, high: float) -> Slider | None:
    """Precompute every measure and the study at each round size in [low, high] on the curve."""
    result = recommendation.result
    if not result.is_estimable:
        return None
    low, high = max(low, result.curve.sizes[0]), min(high, result.curve.sizes[-1])
    candidates = (recommendation.training, get_pilot_position(result))
    marked_sizes = [n for n in candidates if n and low <= n <= high]
    sizes = sorted({*list_round_sizes(low, high), *marked_sizes})
    if len(sizes) < 2:
        return None

    cells = tables.format_measures(recommendation, sizes, brief=True)
    notes = [tables.format_interval_note(recommendation)]
    if studies := build_stages_by_size(recommendation, sizes):
        cells["Validation samples"] = [f"{validation.n:,}" for _, validation in studies]
        cells |= format_recruitment_cells(studies)
        is_fixed = recommendation.basis is Basis.BEST_SPLIT
        notes.append(VALIDATION_FIXED if is_fixed else VALIDATION_RESIZED)
    return Slider(sizes, cells, [*marked_sizes, *sizes][0], join_sentences(notes))


def _format_settings(result: Result) -> str:
    """Format the options and versions that reproduce the analysis."""
    settings = {"method": result.method, "learner": result.learner} | result.settings
    return ", ".join(f"{name} {value}" for name, value in (settings | result.versions).items())


def _describe_learners(recommendation: Recommendation) -> list[str]:
    ranking = sentences.describe_ranking(recommendation)
    if ranking is None:
        return []
    learners = join_items(list(dict.fromkeys(result.learner for result in recommendation.results)))
    chosen = f"What follows is for {format_model(recommendation.result)}."
    return [f"We compared {learners} models in this way.", ranking, chosen]


def _describe_results(recommendation: Recommendation) -> list[str | None]:
    result, n = recommendation.result, recommendation.training
    explanation = sentences.explain_size(recommendation)
    if not result.is_estimable:
        return [
            f"No sample size could be estimated. {explanation}",
            sentences.describe_covariates(recommendation, result.pilot_size or 0),
            *sentences.describe_next_steps(result).values(),
        ]
    if n is None:
        return ["No training size could be recommended.", explanation]
    results = [
        explanation,
        sentences.describe_performance(recommendation, n),
        sentences.describe_covariates(recommendation, n),
    ]
    if result.has_measure("calibration"):
        table = estimate_calibration(result, n)
        slope = format_number(table[CALIBRATION_SLOPE][0], SLOPE_DIGITS)
        brier = format_number(table["brier"][0], BRIER_DIGITS)
        results.append(f"The expected calibration slope is {slope} and the Brier score {brier}.")
    return results
