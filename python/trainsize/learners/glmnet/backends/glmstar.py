"""glmnet's C++ routines as glmstar builds them, called directly. They release the GIL."""

from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np

from trainsize.arrays import Array
from trainsize.learners.glmnet.backends import Problem

UNBOUNDED = 9.9e35
NAIVE_UPDATES = 2  # of the residuals, rather than of a covariance matrix
# glmnet's error codes
ALL_COLUMNS_CONSTANT = 7777
ALL_CENSORED = 8888
NO_POSITIVE_WEIGHT = 9999
NO_PENALISED_COLUMN = 10000
CPP_EXCEPTION = 10001
COX_INITIALISATION_FAILED = (20000, 30000)

GLMNET_CONTROL = {
    "fdev": 1e-5,
    "eps": 1e-6,
    "big": UNBOUNDED,
    "mnlam": 5,
    "devmax": 0.999,
    "pmin": 1e-9,
    "exmx": 250.0,
    "itrace": 0,
    "prec": 1e-10,
    "mxit": 100,
    "epsnr": 1e-6,
    "mxitnr": 25,
}


def _load_extension(name: str) -> Any:
    # Load the extension alone: importing its package pulls in scikit-learn, ten times slower.
    package = find_spec("glmnet")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if not spec or not spec.loader:
        raise ImportError("python-glmnet overwrites glmstar: remove it, and reinstall glmstar")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_gaussnet = _load_extension("_gaussnet").gaussnet
_lognet = _load_extension("_lognet").lognet
_coxnet = _load_extension("_coxnet").coxnet


def solve(problem: Problem) -> Array:
    (n, p), count = problem.x.shape, len(problem.penalties)
    n_predictors = problem.y.shape[1] if problem.family == "multinomial" else 1
    intercepts, packed = np.zeros((count, n_predictors)), np.zeros((count, n_predictors, p))
    columns, entry_counts = np.zeros(p, np.int32), np.zeros(count, np.int32)
    arguments = {
        "parm": problem.l1_ratio,
        "ni": p,
        "no": n,
        "x": problem.x,
        "jd": np.zeros(1, np.int32),
        "vp": problem.factors,
        "cl": _build_bounds(p),
        "ne": p + 1,
        "nx": p,
        "nlam": count,
        "flmin": 1.0,
        "ulam": problem.penalties,
        "thr": problem.threshold,
        "isd": int(problem.standardise),
        "maxit": problem.max_passes,
        "pb": None,
        "lmu": 0,
        "ia": columns,
        "nin": entry_counts,
        "alm": np.zeros(count),
        "nlp": 0,
        "jerr": 0,
        **GLMNET_CONTROL,
    }
    routine = {"gaussian": _fit_gaussian, "cox": _fit_cox}.get(problem.family, _fit_classes)
    fit = routine(problem, intercepts, packed, arguments)
    packed = packed.transpose(2, 0, 1)
    path = unpack_path(fit["jerr"], fit["lmu"], intercepts, packed, columns, entry_counts)
    return path if problem.family == "multinomial" else path[..., 0]


def _fit_classes(
    problem: Problem, intercepts: Array, packed: Array, arguments: dict[str, Any]
) -> Any:
    return _lognet(
        y=_build_class_weights(problem),
        g=np.zeros((len(problem.y), intercepts.shape[1]), order="F"),
        intr=1,
        kopt=0,
        a0=intercepts.T,
        ca=packed.ravel(),
        nulldev=0.0,
        dev=np.zeros(len(packed)),
        **arguments,
    )


def _fit_gaussian(
    problem: Problem, intercepts: Array, packed: Array, arguments: dict[str, Any]
) -> Any:
    return _gaussnet(
        ka=NAIVE_UPDATES,
        y=problem.y,
        w=problem.weights,
        intr=1,
        a0=intercepts.ravel(),
        ca=packed[:, 0].T,
        rsq=np.zeros(len(packed)),
        **arguments,
    )


def _fit_cox(problem: Problem, intercepts: Array, packed: Array, arguments: dict[str, Any]) -> Any:
    n = len(problem.y)
    return _coxnet(
        start=np.zeros(n),
        stop=problem.y[:, 0].copy(),
        status=problem.y[:, 1].astype(np.int32),
        strata=np.zeros(0, np.int32),
        efron=False,
        g=np.zeros(n),
        w=problem.weights,
        a0=np.zeros(len(intercepts)),
        ca=packed[:, 0].T,
        nulldev=0.0,
        dev=np.zeros(len(packed)),
        **arguments,
    )


def _build_class_weights(problem: Problem) -> Array:
    """Put each sample's weight in the column of its class. Of two classes, class 1 is first."""
    y, weights = problem.y, problem.weights
    if problem.family == "binomial":
        case_weights = y * weights
        return np.array([case_weights, weights - case_weights]).T
    return np.asfortranarray(y * weights[:, None])


def _build_bounds(p: int) -> Array:
    bounds = np.empty((2, p), order="F")
    bounds[0], bounds[1] = -UNBOUNDED, UNBOUNDED
    return bounds


def unpack_path(
    code: int,
    solved_count: int,
    intercepts: Array,
    packed: Array,
    columns: Array,
    entry_counts: Array,
) -> Array:
    """Expand glmnet's compressed path: at penalty k, `entry_counts[k]` entries apply, to `columns`.

    `packed` has a row per entry, a column per penalty, and then any axis for the classes. It was
    all 0 before glmnet wrote to it.
    """
    if code in (ALL_COLUMNS_CONSTANT, NO_PENALISED_COLUMN):
        solved_count = 0
    elif code > 0:
        raise RuntimeError(f"glmnet failed with code {code}: {_describe_error(code)}.")
    # After a negative code (no convergence, too many features) the first `solved_count` still hold.
    path = np.zeros((len(packed) + 1, solved_count, *packed.shape[2:]))
    if solved_count:
        entry_count = entry_counts[solved_count - 1]
        path[0] = intercepts[:solved_count]
        path[columns[:entry_count]] = packed[:entry_count, :solved_count]
    return path


def _describe_error(code: int) -> str:
    if code == ALL_CENSORED or code in COX_INITIALISATION_FAILED:
        return "too few events"
    if code == CPP_EXCEPTION:
        return "an unexpected exception in its C++ code"
    if code == NO_POSITIVE_WEIGHT:
        return "no sample has a positive weight"
    if code < ALL_COLUMNS_CONSTANT:
        return "out of memory"
    return "one class only" if code < NO_PENALISED_COLUMN else "an undocumented error"
