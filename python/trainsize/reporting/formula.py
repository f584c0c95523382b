"""The report and the figure of a size from a fold change."""

from dataclasses import replace
from importlib import metadata

import numpy as np

from trainsize.diagnostics import format_message
from trainsize.methods.formula.design import Assumptions
from trainsize.methods.formula.size import compute_worst_case_size
from trainsize.options import MAX_SIZE, PlanOptions
from trainsize.planning.plan import Plan, describe_formula_outcome
from trainsize.planning.recommendation import recommend_formula_study
from trainsize.planning.recruitment import Recruitment
from trainsize.reporting.document import (
    Appendix,
    Overview,
    Slider,
    describe_software,
    format_recruitment_cells,
)
from trainsize.reporting.formatting import format_number, format_purpose, join_sentences
from trainsize.reporting.layout import render_page
from trainsize.reporting.study import PlanFormatter
from trainsize.reporting.tables import Table
from trainsize.reporting.traces import Chart, Trace
from trainsize.results.records import SampleSize
from trainsize.results.sizing import round_up

TOLERANCE_LABEL = "Distance from the best possible accuracy"
POINT_COUNT = 25
AXIS_FACTOR = 4  # the axis runs from n / AXIS_FACTOR to n * AXIS_FACTOR
EFFECT_MULTIPLES = {
    0.5: "Half as large",
    0.75: "A quarter smaller",
    1: "As assumed",
    1.25: "A quarter larger",
}
CAUTION = (
    "No data stand behind this size. It is only as good as the fold change assumed, since a "
    "smaller one needs many more samples. Check it against a pilot when you have one."
)
PROCEDURE = (
    "The training size was calculated as in Dobbin and Simon (2007) and Dobbin et al. (2008), for "
    "a linear classifier built on the features that differ significantly between the classes."
)
LIMITATION = (
    "The plan's chief limit is that it rests on an assumed difference between the classes, and on "
    "no data: a smaller difference would need many more samples."
)
CAPTION = (
    "How far the expected accuracy falls short of the best possible, by the size of the training "
    "set. Each size takes the least favourable number of features that differ."
)


def render_formula_report(
    size: SampleSize, assumptions: Assumptions, plan_options: PlanOptions
) -> str:
    plan = recommend_formula_study(size, assumptions, plan_options)
    outcome, chart = describe_formula_outcome(assumptions), build_formula_chart(size, assumptions)
    procedure = f"{PROCEDURE} {assumptions}"
    software = describe_software(metadata.version("trainsize"))
    overview = Overview(
        purpose=chart.title,
        subject="Based on an assumed fold change, with no pilot.",
        decision="No study can be planned.",
        basis={"Why": plan.reason or "", "Assumptions": str(assumptions)},
        cautions=[*filter(None, [size.note]), CAUTION],
        study=None,
        tables=[],
    )
    appendix = Appendix(
        caption=CAPTION,
        slider=None,
        definitions=[metric.explanation for metric in outcome.ordered_metrics if metric.max_value],
        methods=[join_sentences([procedure, plan.reason, software])],
        references=[
            format_message("dobbin_2007_reference"),
            format_message("dobbin_2008_reference"),
        ],
    )
    if plan.training is None:
        return render_page(overview, appendix, chart)

    study, explanation = PlanFormatter(plan, outcome, plan_options), _explain_size(size, plan)
    overview = replace(
        overview,
        decision=study.format_decision(),
        basis={
            "Why this size": explanation,
            "Assumptions": str(assumptions),
            "Validation": study.explain_validation(),
        },
        study=study.build_table(),
        tables=[_build_effect_table(size, assumptions)],
        recruitment=study.format_recruitment(),
    )
    appendix = replace(
        appendix,
        slider=_build_slider(study, assumptions, chart),
        methods=[
            f"{study.format_methods_opening()} {procedure} {explanation}",
            f"{study.format_methods_validation()} {study.format_methods_recruitment()}",
            f"{LIMITATION} {software}",
        ],
        references=sorted([*appendix.references, *map(format_message, study.references)]),
    )
    return render_page(overview, appendix, chart)


def build_formula_chart(size: SampleSize, assumptions: Assumptions) -> Chart:
    design, n = assumptions.design, round_up(size.n) if size.n else None
    min_size = max(2 / min(design.prevalence, 1 - design.prevalence), design.min_size)
    low, high = (n / AXIS_FACTOR, n * AXIS_FACTOR) if n else (min_size, MAX_SIZE)
    sizes = np.unique(np.geomspace(max(low, min_size), high, POINT_COUNT).round())
    trace = Trace(
        name="Formula",
        axis=TOLERANCE_LABEL,
        sizes=sizes,
        measured_at=np.array([]),
        measured=np.array([]),
        level=size.tolerance or 0,
        level_name=f"Goal ({size.tolerance:g})",
        expected=np.array([design.compute_worst_tolerance(int(training)) for training in sizes]),
        answer=(n, design.compute_worst_tolerance(n)) if n else None,
        answer_name=f"Recommended ({n:,} samples)" if n else None,
    )
    return Chart(format_purpose(describe_formula_outcome(assumptions)), [trace])


def _explain_size(size: SampleSize, plan: Plan) -> str:
    return (
        f"With {plan.training:,} samples, the expected accuracy is within {size.tolerance:g} of "
        "the best possible, however many features differ. If only one does, the expected AUC is "
        f"{plan.expected:.3f}; the validation set is planned for that."
    )


def _build_effect_table(size: SampleSize, assumptions: Assumptions) -> Table:
    """Tabulate the size at other effect sizes, the assumption to which it is most sensitive."""
    rows = []
    for multiple, label in EFFECT_MULTIPLES.items():
        effect = multiple * assumptions.fold_change
        design = replace(assumptions.design, fold_change=effect)
        n = compute_worst_case_size(size.tolerance or 0, design).n
        rows.append([label, f"{effect:.3g}", f"{round_up(n):,}" if n else "none"])
    columns = ["Difference", "Class means apart, in SDs", "Training samples"]
    return Table("If the difference is not as assumed", columns, rows)


def _build_slider(study: PlanFormatter, assumptions: Assumptions, chart: Chart) -> Slider:
    """Use only the chart's sizes, rounded, since each size needs a search for its worst case."""
    training, validation = study.plan.stages
    sizes = sorted({training.n, *map(round_up, chart.traces[0].sizes[:-1])})
    recruitment = Recruitment(study.outcome, study.plan_options)
    studies = [(recruitment.build_stage(training.name, n), validation) for n in sizes]
    tolerances = [format_number(assumptions.design.compute_worst_tolerance(n), 3) for n in sizes]
    cells = {TOLERANCE_LABEL: tolerances} | format_recruitment_cells(studies)
    return Slider(sizes, cells, training.n, "The validation set stays as planned.")
