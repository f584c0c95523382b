"""Each command: the options that it takes, the Python call that it makes, and its output."""

import json
import sys
import textwrap
from argparse import ArgumentParser, _ActionsContainer
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import trainsize as ts
from trainsize import options
from trainsize.arguments import OptionGroup
from trainsize.cli.flags import add_flags, format_flag, format_help, render_markup
from trainsize.diagnostics import WIDTH
from trainsize.errors import InputError, format_value
from trainsize.options import CALLS
from trainsize.reporting import output

Values = dict[str, Any]

DEMO_SIZE = 150
DEMO = options.GAUSSIAN_POPULATION.select("outcome", "covariate")
# --seed is `rng`, so a population keeps its default `seed`.
GAUSSIAN_POPULATION = options.GAUSSIAN_POPULATION.omit("seed")
COUNT_POPULATION = options.COUNT_POPULATION.omit("seed")
PLAN_WITHOUT_PILOT = options.PLAN.omit("count_pilot")


class OutputWriter:
    """The values of --json, --save, --report and --figure, checked before any model is trained."""

    def __init__(self, values: Values) -> None:
        """Remove those flags from `values`, and check that each file can be written."""
        self.as_json: bool = values.pop("json", False)
        self.paths: dict[str, str] = {
            name: path for name in ("save", "report", "figure") if (path := values.pop(name, None))
        }
        for first, second in combinations(self.paths, 2):
            if output.resolve_path(self.paths[first]) == output.resolve_path(self.paths[second]):
                raise InputError(
                    f"--{second} would overwrite the file from --{first}. Choose another name."
                )
        if "figure" in self.paths:
            output.get_figure_format(self.paths["figure"])
        if "report" in self.paths:
            output.check_html_path(self.paths["report"])
        self.require_writable(())

    def require_writable(self, input_paths: Sequence[Path]) -> None:
        """Raise `InputError` if a file cannot be written, or is one of `input_paths`."""
        for path in self.paths.values():
            output.check_writable(path, input_paths)

    def write_fit(self, fit: "ts.Fit | ts.Comparison", query: Values) -> None:
        """Write each file, and print the answers to `query`."""
        file_query = {name: value for name, value in query.items() if name != "at"}
        text = fit.to_json(**query) if self.as_json else render_markup(fit.summary(**query))
        try:
            if "save" in self.paths:
                fit.save(self.paths["save"], **file_query)
            self.write_graphics(fit, file_query)
        finally:  # a full disk must not lose the answer
            print(text)

    def write_graphics(
        self, answer: "ts.Fit | ts.Comparison | ts.FormulaSize", query: Values
    ) -> None:
        """Write the report and the figure, where they were requested."""
        for name, write in [("report", answer.report), ("figure", answer.save_figure)]:
            if path := self.paths.get(name):
                write(path, **query)
                print(f"Wrote {path}", file=sys.stderr)


class Command(NamedTuple):
    add_flags: Callable[[ArgumentParser], None]
    run: Callable[[Values], None]
    trains_models: bool = False


def _add_demo_flags(parser: ArgumentParser) -> None:
    add_flags(parser.add_argument_group("the simulated pilot"), DEMO)
    _add_analysis_flags(parser)


def _run_demo(values: Values) -> None:
    writer, query = OutputWriter(values), _pop_query(values)
    population = ts.GaussianPopulation(covariance="ar1", **DEMO.pop_from(values))
    metric = population.describe().get_metric()
    best = population.assess(population.build_best_model())[metric.name]
    print(
        f"A simulated pilot: {population.n_informative} of {population.n_features} features carry "
        f"a signal. The best possible {metric.label} is {best:.2f}.",
        file=sys.stderr,
    )
    writer.write_fit(_analyse_pilot(population.draw(DEMO_SIZE, rng=1), values, query), query)


def _add_estimate_flags(parser: ArgumentParser) -> None:
    section = parser.add_argument_group("the pilot")
    for name, option in options.FILES.items():
        nargs = None if option.is_required else "?"
        section.add_argument(name, nargs=nargs, help=format_help(option))
    add_flags(section, CALLS["read_pilot"].omit(*options.FILES))
    _add_analysis_flags(parser)


def _run_estimate(values: Values) -> None:
    writer, query = OutputWriter(values), _pop_query(values)
    ts.validate_goals(**query)  # before the files are read, which can be slow
    pilot = ts.read_pilot(**CALLS["read_pilot"].pop_from(values))
    writer.require_writable(pilot.sources)
    print(render_markup(repr(pilot)), file=sys.stderr)
    writer.write_fit(_analyse_pilot(pilot, values, query), query)


def _add_reported_flags(parser: ArgumentParser) -> None:
    add_flags(parser.add_argument_group("the published study"), options.REPORTED)
    _add_query_flags(parser, PLAN_WITHOUT_PILOT)


def _run_reported(values: Values) -> None:
    writer, query = OutputWriter(values), _pop_query(values)
    writer.write_fit(ts.from_reported(**values), query)


def _add_report_flags(parser: ArgumentParser) -> None:
    parser.add_argument("saved", help="A file from --save or --json.")
    add_flags(parser, options.GOALS.select("confidence"))
    _add_query_flags(parser, options.PLAN)


def _run_report(values: Values) -> None:
    writer, query = OutputWriter(values), _pop_query(values)
    fit = ts.load(values["saved"])
    writer.require_writable(fit.loaded_paths)
    writer.write_fit(fit, query)


def _add_simulate_flags(parser: ArgumentParser) -> None:
    section = parser.add_argument_group("the simulation")
    add_flags(section, options.SIMULATION | options.LEARNER.select("learner"))
    add_flags(parser.add_argument_group("a Gaussian population"), GAUSSIAN_POPULATION)
    defaults = ", ".join(
        f"{format_flag(name)} {option.default}"
        for name, option in COUNT_POPULATION.items()
        if GAUSSIAN_POPULATION.get(name, option).default != option.default
    )
    section = parser.add_argument_group("a population of counts", f"Its defaults are {defaults}.")
    section.add_argument("--counts", action="store_true", help="Simulate RNA-seq counts.")
    add_flags(section, COUNT_POPULATION.omit(*GAUSSIAN_POPULATION))
    _add_fitting_flags(parser)
    _add_query_flags(parser, PLAN_WITHOUT_PILOT)


def _run_simulate(values: Values) -> None:
    writer, query = OutputWriter(values), _pop_query(values)
    population: ts.CountPopulation | ts.GaussianPopulation
    if values.pop("counts", False):
        population = ts.CountPopulation(**COUNT_POPULATION.pop_from(values))
    else:
        population = ts.GaussianPopulation(**GAUSSIAN_POPULATION.pop_from(values))
    unused = (GAUSSIAN_POPULATION | COUNT_POPULATION).pop_from(values)
    _require_empty(unused, "this kind of population; see --counts")
    ts.validate_goals(population, **query)
    sizes = values.get("sizes", options.SIMULATION["sizes"].default)
    for size in query.get("at", ()):
        if not min(sizes) <= size <= max(sizes):
            hint = "A simulated curve is never extended, so add it to `sizes`."
            allowed = f"between {min(sizes):,} and {max(sizes):,}"
            raise InputError.from_argument("at", allowed, size, hint)
    writer.write_fit(_run_training(ts.monte_carlo, population, **values), query)


def _add_validation_flags(parser: ArgumentParser) -> None:
    # Its help lists no choices, since the registry of outcomes takes long to import.
    add_flags(parser, options.VALIDATION.override("outcome", type="text"))


def _run_validation(values: Values) -> None:
    as_json = values.pop("json", False)
    _print_record(ts.validation_size(**values), as_json)


def _add_formula_flags(parser: ArgumentParser) -> None:
    formula = (
        (options.FINISHED_STUDY | options.FORMULA_PERFORMANCE | options.FORMULA)
        .override("tolerance", is_required=False)
        .override("n", is_required=False)
        .override("fold_change", is_required=False, is_list=True)
        .override("prevalence", is_list=True)
    )
    for pair in [("tolerance", "n"), ("fold_change", "max_t")]:
        add_flags(parser.add_mutually_exclusive_group(required=True), formula.select(*pair))
        formula = formula.omit(*pair)
    add_flags(parser, formula)
    parser.add_argument(
        "--plot", metavar="FILE", help="Draw size against fold change, as PNG, PDF or SVG."
    )
    _add_graphics_flags(parser)
    add_flags(parser.add_argument_group("the whole study"), options.FORMULA_PLAN)


def _run_formula(values: Values) -> None:
    """Call the function of the formula that the flags imply."""
    writer, plot_path = OutputWriter(values), values.pop("plot", None)
    fold_changes = values.pop("fold_change", [])
    prevalences = values.pop("prevalence", [options.FORMULA["prevalence"].default])
    is_grid = plot_path is not None or len(fold_changes) > 1 or len(prevalences) > 1
    if ("tolerance" in values and not fold_changes) or (is_grid and "n" in values):
        raise InputError("--max-t goes with --n; a grid or a plot goes with --tolerance.")
    if writer.paths and (is_grid or "n" in values):
        raise InputError(
            "--report and --figure go with --tolerance, one fold change and one prevalence. Draw "
            "several with --plot."
        )
    if is_grid:
        values |= {"fold_changes": fold_changes, "prevalences": prevalences}
        _write_formula_grid(_pop_all(options.FORMULA_GRID, values), plot_path, writer.as_json)
        return
    values["prevalence"] = prevalences[0]
    if not fold_changes:
        reached = ts.tolerance_reached(**_pop_all(options.FINISHED_STUDY, values))
        _print_record(reached, writer.as_json)
        return
    values["fold_change"] = fold_changes[0]
    if "n" in values:
        expected = ts.formula_performance(**_pop_all(options.FORMULA_PERFORMANCE, values))
        _print_record(expected, writer.as_json)
    else:
        _write_formula_size(values, writer)


def _write_formula_size(values: Values, writer: OutputWriter) -> None:
    plan_values = options.FORMULA_PLAN.pop_from(values)
    size = ts.formula(**_pop_all(options.FORMULA, values))
    plan = size.plan(**plan_values)
    if writer.as_json:
        _print_json(size, plan)
    else:
        print(render_markup(str(size) if size.n is None else f"{size}\n\n{plan}"))
    writer.write_graphics(size, plan_values)


def _write_formula_grid(values: Values, plot_path: str | None, as_json: bool) -> None:
    if plot_path:
        from trainsize.reporting import plotting

        file_format = output.get_figure_format(plot_path)
        image = plotting.render_figure(lambda ax: ts.plot_formula(**values, ax=ax), file_format)
        output.write_file(plot_path, image)
    table = ts.formula_grid(**values)
    if as_json:
        _print_json(table)
        return
    cells = table.astype("string").fillna("-").to_string()
    reason = textwrap.fill(render_markup(table.attrs.get("reason", "")), WIDTH)
    print("\n".join(filter(None, [cells, table.attrs["assumptions"], reason])))


def _add_analysis_flags(parser: ArgumentParser) -> None:
    group = options.METHOD | options.LEARNER.select("learner")
    group = group.override("method", is_list=True).override("learner", is_list=True)
    add_flags(parser.add_argument_group("the method"), group)
    _add_fitting_flags(parser)
    _add_query_flags(parser, options.PLAN)


def _add_fitting_flags(parser: ArgumentParser) -> None:
    section = parser.add_argument_group("fitting")
    add_flags(section, options.FITTING.omit("learner", "progress"))
    section.add_argument("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    section.add_argument("--quiet", action="store_true", help="Show no progress bar.")


def _add_query_flags(parser: ArgumentParser, plan: OptionGroup) -> None:
    section = parser.add_argument_group("the answers")
    add_flags(section, options.GOALS.omit("confidence") | options.OUTPUT.select("at"))
    _add_graphics_flags(section)
    section.add_argument("--save", metavar="FILE", help="Write JSON, for `trainsize report`.")
    add_flags(parser.add_argument_group("the whole study"), plan)


def _add_graphics_flags(container: _ActionsContainer) -> None:
    container.add_argument("--report", metavar="FILE", help="Write an HTML report.")
    container.add_argument(
        "--figure", metavar="FILE", help="Write the report's figure alone, as SVG, PDF or PNG."
    )


def _analyse_pilot(pilot: "ts.Pilot", values: Values, query: Values) -> "ts.Fit | ts.Comparison":
    methods = list(dict.fromkeys(values.pop("method", [options.METHOD["method"].default])))
    learners = list(dict.fromkeys(values.pop("learner", [options.LEARNER["learner"].default])))
    ts.validate_goals(pilot, methods, **query)
    if len(methods) > 1 or len(learners) > 1:
        return _run_training(ts.compare, pilot, methods, learners, **values)
    return _run_training(ts.estimate, pilot, methods[0], learner=learners[0], **values)


def _run_training[T](
    call: Callable[..., T],
    *arguments: Any,
    scheduler: str | None = None,
    quiet: bool = False,
    **values: Any,
) -> T:
    """Run `call` on the cluster of --scheduler, with a progress bar unless --quiet is set."""
    from trainsize.parallel.cluster import connect_cluster

    with connect_cluster(scheduler):
        return call(*arguments, progress=not quiet, **values)


def _pop_query(values: Values) -> Values:
    """Remove the options of `Fit.summary`. `confidence` stays, since the analysis records it."""
    query = CALLS["Fit.summary"].pop_from(values)
    if "confidence" in query:
        values["confidence"] = query["confidence"]
    return query


def _pop_all(group: OptionGroup, values: Values) -> Values:
    """Remove and return `values`, all of which must belong to `group`."""
    selected = group.pop_from(values)
    _require_empty(values, "this calculation")
    return selected


def _require_empty(values: Values, context: str) -> None:
    if values:
        name, value = next(iter(values.items()))
        raise InputError(f"`{name}` does not apply to {context}; got {format_value(value)}.")


def _print_record(record: object, as_json: bool) -> None:
    if as_json:
        _print_json(record)
    else:
        print(render_markup(str(record)))


def _print_json(record: object, plan: "ts.Plan | None" = None) -> None:
    """Print a record or a table. `plan` is that of a formula's size."""
    from trainsize.reporting import answers  # text output starts without the saved format

    schemas: dict[type, answers.Schema] = {
        ts.ExpectedPerformance: answers.EXPECTED_PERFORMANCE,
        ts.FormulaSize: answers.FORMULA_SIZE,
        ts.ToleranceReached: answers.TOLERANCE_REACHED,
        ts.ValidationSize: answers.VALIDATION_SIZE,
    }
    document = answers.serialize_record(record, schemas.get(type(record)))
    if plan is not None:
        document["plan"] = answers.serialize_record(plan, answers.FORMULA_PLAN)
    print(json.dumps(document))


COMMANDS = {
    "demo": Command(_add_demo_flags, _run_demo, trains_models=True),
    "estimate": Command(_add_estimate_flags, _run_estimate, trains_models=True),
    "from-reported": Command(_add_reported_flags, _run_reported),
    "formula": Command(_add_formula_flags, _run_formula),
    "simulate": Command(_add_simulate_flags, _run_simulate, trains_models=True),
    "validation-size": Command(_add_validation_flags, _run_validation),
    "report": Command(_add_report_flags, _run_report),
}
