"""Every option of the public interface, declared once for Python, the shell, R and forms."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from trainsize.arguments import MAX_SEED, Bounds, Option, OptionGroup
from trainsize.errors import InputError, format_value

MIN_SIZE, MAX_SIZE = 10, 1_000_000  # the training sizes between which any answer lies
MAX_REPEATS = 10_000
MIN_WIDTH = 0.001

FRACTION = Bounds(0, 1)
FRACTION_OR_ZERO = Bounds(0, 1, includes_low=True)
POSITIVE = Bounds()
NON_NEGATIVE = Bounds(includes_low=True)


def _declare_number(
    name: str, help: str, default: Any = None, bounds: Bounds = POSITIVE, **fields: Any
) -> Option:
    return Option(name, "number", help, default, bounds=bounds, **fields)


def _declare_integer(
    name: str, help: str, default: Any = None, low: int = 1, high: float = math.inf, **fields: Any
) -> Option:
    return Option(name, "integer", help, default, bounds=Bounds(low, high, True, True), **fields)


def _declare_choice(name: str, help: str, default: str | None, *choices: str) -> Option:
    return Option(name, "choice", help, default, choices=choices)


_declare_names = partial(Option, default=(), is_list=True, allows_none=True)

# Reading a pilot

FILES = OptionGroup(
    Option(
        "expression",
        "path",
        "A table (text, xlsx, Parquet, GCT, ADAT or a GEO file), an h5ad file, or a directory with "
        "a file for each sample. Name a worksheet as book.xlsx#Sheet.",
        is_required=True,
    ),
    Option(
        "samples",
        "path",
        "The sample sheet, a GEO series matrix or a CLS file. It is not needed where the "
        "expression file holds the outcome.",
    ),
)
COLUMNS = OptionGroup(
    Option("label", "column", "The column of classes, or of a continuous outcome."),
    Option("time", "column", "For survival: the column of times to the event or last contact."),
    Option("event", "column", "For survival: the column that says whether the event occurred."),
    _declare_names("covariates", "column", "A column that enters the model unpenalised."),
    Option(
        "group",
        "column",
        "The column of subjects, whose samples stay on one side of every split. By default it is "
        "detected.",
        allows_false=True,
    ),
    Option(
        "batch",
        "column",
        "The column of batches, within which performance is measured. By default it is detected. "
        "With `batch=False`, no column is checked for confounding.",
        allows_false=True,
    ),
)
PREPARATION = OptionGroup(
    Option(
        "outcome",
        "choice",
        "The kind of outcome. By default it is survival if there are times, and otherwise binary.",
        registry="outcomes",
    ),
    Option(
        "positive",
        "label",
        "The label of the cases, or the status that means an event. Where the class names do not "
        "settle it, an answer that depends on it requires this option.",
    ),
    Option(
        "negative",
        "label",
        "The label of the controls, or the status that means censored; by default all the rest. "
        "With `positive`, samples with any other label are left out.",
    ),
    _declare_names("exclude", "feature", "A feature or column to leave out."),
    _declare_names(
        "include", "feature", "A column to keep as a feature, though it looks clinical."
    ),
    _declare_names(
        "ignore",
        "column",
        "A sheet column that is neither a confounder nor the subject, though it is associated "
        "with the outcome. It may also be a measure of each sample: sample_total, zero_count, "
        "missing_count, sequencing_depth or detection_limit.",
    ),
    _declare_choice(
        "scale",
        'What the values are: "counts" are filtered, normalised and logged, "linear" is logged, '
        '"none" is left unchanged, and "auto" is inferred from the values. "paper" floors at 1.5, '
        "logs, and keeps the 500 most variable features. The others name a kind of value.",
        "auto",
        *("auto", "counts", "linear", "none", "paper", "relative_abundances", "intensities"),
        *("proportions", "percentages", "ct", "logged", "genotypes"),
    ),
)
MISSING_VALUES = OptionGroup(
    _declare_choice("missing", "How to treat NaN in the matrix.", "refuse", "refuse", "impute")
)
FILE_LAYOUT = OptionGroup(
    Option("sample_id", "column", "The column of sample ids, where two columns could be."),
    _declare_choice(
        "samples_in", "The axis of the samples, if the ids match both.", None, "rows", "columns"
    ),
    _declare_choice("decimal", "The decimal mark, where 1,234 is ambiguous.", None, ".", ","),
    Option("layer", "text", 'The layer of an h5ad file to read, or "raw" for its raw matrix.'),
)

# Estimation

METHOD = OptionGroup(
    Option(
        "method",
        "choice",
        'How the curve is estimated: "disjoint" is ours, "learning_curve" is Mukherjee et al. '
        '(2003) and "eiv", for two classes, is Safo et al. (2015).',
        "disjoint",
        registry="methods",
    ),
    _declare_integer(
        "n_repeats",
        "The resampling repeats; more reduce the Monte Carlo error. Each method has a default, and "
        'that of "disjoint" falls from 30 to 3 as the pilot grows.',
        high=MAX_REPEATS,
    ),
    _declare_integer(
        "n_bootstraps",
        'For "eiv": the bootstraps at each size; by default 80.',
        low=2,
        high=MAX_REPEATS,
    ),
    _declare_choice(
        "box_cox",
        'For "eiv": "supported" (the default) bends the curve only as far as the data support, and '
        '"free" fits its exponent as the paper does.',
        None,
        *("supported", "free"),
    ),
)
LEARNER = OptionGroup(
    Option(
        "learner",
        "choice",
        "The model being planned for.",
        "lasso",
        registry="learners",
        allows_object=True,
    ),
    _declare_choice(
        "cv_loss",
        'For the lasso and ridge: the loss that tunes the penalty, "deviance" (the default) or '
        '"class" for the error rate.',
        None,
        *("deviance", "class"),
    ),
    _declare_number(
        "l1_ratio",
        "For the lasso: below its default of 1, it becomes an elastic net. For no L1 penalty, use "
        '`learner="ridge"`.',
        bounds=Bounds(0.01, 1, True, True),
    ),
    _declare_choice(
        "backend", "For the lasso and ridge: which glmnet.", "auto", "auto", "glmstar", "r"
    ),
    Option(
        "exact",
        "boolean",
        "For the lasso and ridge: use glmnet's full penalty grid and threshold, which is slower.",
        False,
    ),
)
CONFIDENCE = OptionGroup(
    _declare_number("confidence", "The level of the intervals.", 0.9, FRACTION)
)
EXECUTION = OptionGroup(
    _declare_integer("rng", "The seed.", 0, 0, MAX_SEED, allows_none=True, allows_object=True),
    _declare_integer(
        "n_jobs",
        "The cores to use, or -1 for all; by default all that are allocated. It changes no number.",
        low=-1000,
        high=100_000,
    ),
    Option(
        "progress",
        "boolean",
        "Whether to show a progress bar; by default only on a terminal.",
        allows_object=True,
    ),
)
FITTING = LEARNER | CONFIDENCE | EXECUTION

# Goals, the plan and queries

GOALS = OptionGroup(
    _declare_number("tolerance", "How near its limit the metric must come.", is_list=True),
    Option(
        "metric",
        "choice",
        'The metric of the goal; by default "auc" for classes, and "concordance" for survival and '
        "continuous outcomes.",
        registry="metrics",
    ),
    _declare_number("target", "A value of the metric to reach.", is_list=True),
    _declare_number(
        "doubling", "The gain from twice the samples that is no longer worth having.", is_list=True
    ),
    _declare_number(
        "added_value",
        "How much the features must add to the metric of the covariates alone.",
        is_list=True,
    ),
    _declare_number(
        "specificity",
        "For two classes: the goal is then one of the sensitivity at this specificity.",
        bounds=FRACTION,
        needs_case_class=True,
    ),
    _declare_number(
        "assurance",
        "The probability, such as 0.8, that the finished study meets the goal. Without it, a size "
        "is for the average study.",
        bounds=FRACTION,
    ),
    _declare_number(
        "confidence", "The level of the intervals; by default that of the analysis.", None, FRACTION
    ),
    _declare_number(
        "case_share",
        "The fraction of cases, or of events, in the future study; by default the pilot's.",
        bounds=Bounds(0.01, 1, True, True),
        needs_case_class=True,
    ),
)
WIDTHS = OptionGroup(
    _declare_number(
        "auc_width",
        "The width of the AUC's 95% interval in validation.",
        0.1,
        Bounds(MIN_WIDTH, 1, includes_low=True),
    ),
    _declare_number(
        "concordance_width",
        "The width of the concordance's 95% interval in validation.",
        0.1,
        Bounds(MIN_WIDTH, 1, includes_low=True),
    ),
    _declare_number(
        "slope_width",
        "For two classes: the width to require for the calibration slope, commonly 0.2.",
        bounds=Bounds(MIN_WIDTH, 10, includes_low=True),
    ),
    _declare_number(
        "oe_width",
        "For two classes: the width to require for the ratio of observed to expected cases, "
        "commonly 0.2.",
        bounds=Bounds(MIN_WIDTH, 10, includes_low=True),
        needs_case_class=True,
    ),
)
PLAN = OptionGroup(
    _declare_integer(
        "total",
        "The samples to recruit, for training and validation together. The plan is then their "
        "best split.",
        high=MAX_SIZE,
    ),
    _declare_number("budget", "The money for samples. The plan is then its best split."),
    _declare_number(
        "cost",
        "The price of recruiting and assaying a sample, in any currency.",
        None,
        NON_NEGATIVE,
    ),
    *(
        _declare_number(
            f"{role}_cost",
            f"For two classes: the price of a {role}, if it differs.",
            bounds=NON_NEGATIVE,
            needs_case_class=True,
        )
        for role in ("case", "control")
    ),
    _declare_number(
        "failure_rate",
        "The fraction of recruited samples that are paid for but give no usable profile.",
        0.0,
        Bounds(0, 0.9, includes_low=True),
    ),
    Option(
        "count_pilot",
        "boolean",
        "Count the pilot's samples toward training, if they come from the same population and "
        "assay as the new ones. They never count toward validation.",
        False,
    ),
    *WIDTHS.values(),
    _declare_integer(
        "validation_events",
        "The minimum of events, or of the rarer of two classes, in validation. A `total` or a "
        "`budget` overrides it and the widths.",
        100,  # Collins, Ogundimu and Altman (2016)
        0,
        MAX_SIZE,
    ),
)
QUERY = GOALS | PLAN
FORMULA_PLAN = PLAN.omit("total", "budget", "count_pilot", "concordance_width")

TABLES = OptionGroup(
    _declare_number(
        "n",
        "The training sizes. Infinity gives the limit.",
        bounds=Bounds(includes_high=True),
        is_required=True,
        is_list=True,
    ),
    _declare_number(
        "multiples",
        "Multiples of the pilot's size, or of the smallest size simulated.",
        (2, 4),
        Bounds(includes_high=True),
        is_list=True,
    ),
    _declare_number(
        "prevalence",
        "The fraction of cases where the classifier will be used; by default the pilot's.",
        bounds=FRACTION,
        needs_case_class=True,
    ),
)
OUTPUT = OptionGroup(
    Option("path", "path", "The file to write.", is_required=True),
    _declare_choice(
        "kind",
        "Whether to draw the performance, or its distance from the limit.",
        "performance",
        *("performance", "tolerance"),
    ),
    _declare_integer(
        "at",
        "Also give every measure at these training sizes.",
        (),
        MIN_SIZE,
        MAX_SIZE,
        is_list=True,
    ),
)

# Planning without a pilot

REPORTED = CONFIDENCE | OptionGroup(
    _declare_number(
        "auc",
        "The published cross-validated AUC.",
        bounds=Bounds(0, 1, includes_high=True),  # small studies do report a perfect AUC
        is_required=True,
    ),
    _declare_integer(
        "n",
        "The published study's subjects, in both classes together.",
        low=20,
        high=20_000,
        is_required=True,
    ),
    _declare_number("prevalence", "The fraction of cases among them.", 0.5, FRACTION),
)
FORMULA = OptionGroup(
    _declare_number(
        "tolerance",
        "How near the best possible accuracy to come. It must be below the smaller class's "
        "fraction.",
        bounds=FRACTION,
        is_required=True,
    ),
    _declare_number(
        "fold_change",
        "With `sd`, the ratio of expression between the classes: 2 is twice as much. Without it, "
        "a standardised fold change: 2 is class means 2 SDs apart.",
        is_required=True,
    ),
    _declare_number(
        "sd", "The SD of log2 expression within a class. It makes the fold change a ratio."
    ),
    _declare_integer("n_features", "The number of features measured.", is_required=True),
    _declare_number(
        "prevalence", "The fraction of cases.", 0.5, Bounds(0.001, 0.999, includes_low=True)
    ),
    _declare_choice(
        "variant",
        '"averaged" allows for the variability of feature selection. "2008" and "2007" are the '
        "algorithms as those papers print them.",
        "averaged",
        *("averaged", "2008", "2007"),
    ),
    Option(
        "observed",
        "boolean",
        "The fold change is the largest seen in earlier data, so its effect is shrunk by 0.8.",
        False,
    ),
)
FORMULA_GRID = FORMULA.omit("fold_change", "prevalence") | OptionGroup(
    _declare_number("fold_changes", "Values of `fold_change`.", is_required=True, is_list=True),
    _declare_number(
        "prevalences", "Values of `prevalence`.", (0.5,), FORMULA["prevalence"].bounds, is_list=True
    ),
)
FORMULA_PERFORMANCE = FORMULA.omit("tolerance", "observed") | OptionGroup(
    _declare_integer("n", "The training size.", low=4, is_required=True),
    _declare_integer(
        "n_informative",
        "The number of features that differ. By default it is the number that leaves the accuracy "
        "furthest from the best possible.",
    ),
)
LOWEST_ERROR = FORMULA.select("fold_change", "sd", "prevalence") | OptionGroup(
    _declare_integer("n_informative", "The number of features that differ.", 1)
)
FINISHED_STUDY = FORMULA.select("prevalence", "variant") | OptionGroup(
    _declare_number("max_t", "A finished study's largest absolute t statistic."),
    _declare_integer("n", "That study's size.", low=4),
    _declare_integer("n_features", FORMULA["n_features"].help),
)
VALIDATION = OptionGroup(
    _declare_number(
        "auc",
        "The anticipated AUC; for several classes, the mean of each against the rest.",
        bounds=Bounds(0.5, 1),
    ),
    _declare_number(
        "concordance",
        "The anticipated concordance, for survival or a continuous outcome.",
        bounds=Bounds(0.5, 1),
    ),
    _declare_number(
        "prevalence",
        "For two classes: the fraction of cases in the validation set.",
        bounds=Bounds(0.001, 0.999, includes_low=True),
    ),
    _declare_number(
        "class_shares", "For three or more classes: their proportions or counts.", is_list=True
    ),
    _declare_number(
        "event_share",
        "For survival: the fraction of patients whose event will be observed.",
        bounds=Bounds(0.001, 1, True, True),
    ),
    Option(
        "outcome",
        "choice",
        'The kind of outcome. Only "continuous" must be stated, since the proportions imply the '
        "others.",
        registry="outcomes",
    ),
) | WIDTHS.override("slope_width", default=0.2, allows_none=True).override(
    "oe_width", default=0.2, allows_none=True
)

# Simulation

SIMULATION = OptionGroup(
    _declare_integer(
        "sizes",
        "The training sizes to simulate. The curve is never extended beyond them.",
        (100, 200, 400, 800),
        is_list=True,
    ),
    _declare_integer("n_repeats", "The studies simulated at each size.", 100, 2, MAX_REPEATS),
)
POPULATION = OptionGroup(
    _declare_integer("n_features", "The number of features.", 500, high=1_000_000),
    _declare_integer("n_informative", "How many features carry the signal.", 9, high=2000),
    _declare_number(
        "effect_decay", "The k-th effect is the first over k to this power.", 0.0, NON_NEGATIVE
    ),
    _declare_number("prevalence", "For two classes: the fraction of cases.", 0.5, FRACTION),
    _declare_integer("seed", "Fixes the factors' loadings, or the genes' abundances.", 0, 0),
)
GAUSSIAN_POPULATION = POPULATION | OptionGroup(
    _declare_choice(
        "outcome",
        "The kind of outcome.",
        "binary",
        *("binary", "survival", "continuous", "multiclass"),
    ),
    _declare_number(
        "slope",
        "The effect of one SD of the true score: a log odds ratio (by default 3, or 2 for several "
        "classes), a log hazard ratio (1), or a number of residual SDs (1). Alternatively give "
        "`auc`, `accuracy`, `concordance` or `r2`.",
    ),
    _declare_number("auc", "For classes: the best model's AUC.", bounds=FRACTION),
    _declare_number("accuracy", "For classes: the best model's accuracy.", bounds=FRACTION),
    _declare_number(
        "concordance",
        "For survival or a continuous outcome: the best model's concordance.",
        bounds=FRACTION,
    ),
    _declare_number(
        "r2", "For a continuous outcome: the best model's explained variance.", bounds=FRACTION
    ),
    _declare_number(
        "censoring",
        "For survival: the fraction of censored samples; by default 0.4.",
        bounds=Bounds(0, 0.999, includes_low=True),
    ),
    _declare_integer(
        "n_classes", "For a multiclass outcome: the number of classes; by default 3.", None, 3, 20
    ),
    _declare_number(
        "class_shares",
        "The proportions of those classes; by default they are equal.",
        bounds=Bounds(0.001, 1, includes_low=True),
        is_list=True,
    ),
    _declare_choice(
        "covariance",
        'Of the informative features in a block: "identity" is independent, "ar1" falls with '
        'distance, and "compound" is equal for all pairs.',
        "identity",
        *("identity", "ar1", "compound"),
    ),
    _declare_number(
        "correlation",
        'Of neighbours in a block, if `covariance` is "ar1" or "compound".',
        0.7,
        FRACTION_OR_ZERO,
    ),
    _declare_integer("block_size", "The informative features in each block.", 3),
    _declare_choice(
        "model",
        'For two classes: "logistic" has one normal distribution, and "mixture" one for each.',
        "logistic",
        *("logistic", "mixture"),
    ),
    _declare_integer("n_factors", "The latent factors that make features co-expressed.", 0, 0, 100),
    _declare_number(
        "coexpression",
        "The fraction of every feature's variance that those factors explain.",
        0.3,
        FRACTION_OR_ZERO,
    ),
    Option(
        "covariate",
        "boolean",
        "Add a clinical covariate with levels -1, 0 and 1. Each step doubles the odds or the "
        "hazard, or adds 0.69 residual SDs.",
        False,
    ),
)
COUNT_POPULATION = POPULATION.override("prevalence", bounds=Bounds(0.001, 0.999)) | OptionGroup(
    _declare_integer("n_features", "The number of genes.", 2000, 10, 1_000_000),
    _declare_integer("n_informative", "How many genes carry the signal.", 20, high=500),
    _declare_number(
        "fold_change",
        "The ratio of the classes' mean counts for the first informative gene.",
        1.3,
        Bounds(1, 1000),
    ),
    _declare_number("library_size", "The median reads in a sample.", 2e6, Bounds(100, 1e11)),
    _declare_number(
        "library_spread", "The SD of the log library size.", 0.3, Bounds(0, 2, includes_low=True)
    ),
    _declare_number(
        "dispersion",
        "Of abundant genes: a count of mean mu has the variance mu + dispersion x mu^2.",
        0.2,
        Bounds(0, 100),
    ),
    _declare_number(
        "dispersion_trend",
        "A gene's further dispersion is this over its mean count.",
        2.0,
        NON_NEGATIVE,
    ),
)
DRAW = OptionGroup(_declare_integer("n", "The number of samples.", is_required=True)) | (
    EXECUTION.select("rng").override("rng", default=None)
)

_SIZE_TABLE = TABLES.select("n") | GOALS.select("confidence", "case_share")
_PATH = OUTPUT.select("path")
_OPTIONAL_PATH = _PATH.override("path", is_required=False)

# The options of each public call: all its parameters but the data (`pilot`, `population`, `x`,
# `y` and the like) and matplotlib's `ax`. A `Comparison` takes those of `Fit`.
CALLS: dict[str, OptionGroup] = {
    "read_pilot": FILES | COLUMNS | PREPARATION | FILE_LAYOUT,
    "Pilot": PREPARATION | MISSING_VALUES,
    "estimate": METHOD | FITTING,
    "monte_carlo": SIMULATION | FITTING,
    "from_reported": REPORTED,
    "validation_size": VALIDATION,
    "formula": FORMULA,
    "formula_grid": FORMULA_GRID,
    "plot_formula": FORMULA_GRID.override("prevalences", default=0.5),
    "formula_performance": FORMULA_PERFORMANCE,
    "lowest_error": LOWEST_ERROR,
    "tolerance_reached": FINISHED_STUDY,
    "GaussianPopulation": GAUSSIAN_POPULATION,
    "GaussianPopulation.draw": DRAW,
    "CountPopulation": COUNT_POPULATION,
    "CountPopulation.draw": DRAW,
    "CountPopulation.draw_counts": DRAW,
    "Fit.sample_size": GOALS,
    "Fit.plan": QUERY,
    "Fit.performance": _SIZE_TABLE,
    "Fit.covariates_alone": _SIZE_TABLE,
    "Fit.added_value": _SIZE_TABLE,
    "Fit.calibration": _SIZE_TABLE,
    "Fit.gain": TABLES.select("multiples") | _SIZE_TABLE.omit("n"),
    "Fit.sensitivity": _SIZE_TABLE
    | GOALS.select("specificity").override("specificity", is_required=True),
    "Fit.predictive_values": TABLES.select("n", "prevalence") | GOALS.select("confidence"),
    "Fit.share_within": TABLES.select("n")
    | GOALS.select("tolerance", "metric").override("tolerance", is_required=True, is_list=False),
    "Fit.summary": QUERY | OUTPUT.select("at"),
    "Fit.to_json": QUERY | OUTPUT.select("at"),
    "Fit.sizes": QUERY,
    "Fit.plot": QUERY | OUTPUT.select("kind"),
    "Fit.compute_traces": QUERY | OUTPUT.select("kind"),
    "Fit.report": _OPTIONAL_PATH | QUERY,
    "Fit.save_figure": _PATH | QUERY,
    "Fit.save": _PATH | QUERY,
    "FormulaSize.plan": FORMULA_PLAN,
    "FormulaSize.report": _OPTIONAL_PATH | FORMULA_PLAN,
    "FormulaSize.save_figure": _PATH | FORMULA_PLAN,
}


@dataclass(frozen=True)
class PlanOptions:
    """The validated values of `PLAN`: what a study may spend, and its validation criteria."""

    total: int | None = None
    budget: float | None = None
    cost: float | None = None
    case_cost: float | None = None
    control_cost: float | None = None
    failure_rate: float = PLAN["failure_rate"].default
    count_pilot: bool = PLAN["count_pilot"].default
    auc_width: float = PLAN["auc_width"].default
    concordance_width: float = PLAN["concordance_width"].default
    slope_width: float | None = None
    oe_width: float | None = None
    validation_events: int = PLAN["validation_events"].default

    def __post_init__(self) -> None:
        PLAN.validate(vars(self))
        if self.has_class_prices and self.prices is None:
            name = "control_cost" if self.case_cost is None else "case_cost"
            raise InputError(
                "Price both classes: give `case_cost` and `control_cost`; got only "
                f"`{name}={format_value(getattr(self, name))}`."
            )
        if self.budget is not None and not any(self.prices or ()):
            raise InputError(
                f"`budget={format_value(self.budget)}` needs the price of a sample: give `cost`, "
                "above 0. For a number of samples, give `total` instead."
            )

    @property
    def widths(self) -> dict[str, float | None]:
        """The requested interval widths, by criterion."""
        return {
            "auc": self.auc_width,
            "concordance": self.concordance_width,
            "slope": self.slope_width,
            "oe": self.oe_width,
        }

    @property
    def has_class_prices(self) -> bool:
        return self.case_cost is not None or self.control_cost is not None

    @property
    def prices(self) -> tuple[float, float] | None:
        """The prices of a control and of a case, if both are known."""
        control = self.cost if self.control_cost is None else self.control_cost
        case = self.cost if self.case_cost is None else self.case_cost
        return None if control is None or case is None else (control, case)

    @property
    def is_constrained(self) -> bool:
        return self.total is not None or self.budget is not None
