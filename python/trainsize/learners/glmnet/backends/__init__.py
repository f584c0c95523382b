"""Choose an implementation of glmnet. Each adapter has one function, `solve`."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module, metadata
from typing import NamedTuple

from trainsize.arrays import Array
from trainsize.errors import InputError

DISTRIBUTIONS = {"glmstar": "glmstar", "r": "rpy2"}
R_REQUIREMENTS = (
    " It needs R on the PATH, install.packages('glmnet') in R, and an rpy2 that suits that R."
)


class Problem(NamedTuple):
    """One call of glmnet, which stops after `max_passes` over the data.

    It may overwrite `x`, `y` and `weights`. `y` is as `Family.encode_response` returns it.
    """

    x: Array
    y: Array
    weights: Array
    factors: Array
    penalties: Array
    l1_ratio: float
    threshold: float
    max_passes: int
    family: str = "binomial"
    standardise: bool = True


@cache
def load_solver(backend: str) -> Callable[[Problem], Array]:
    """Return a function that computes a path, with shape (1 + n_columns, n_solved).

    The multinomial family adds a last axis for the classes. The path is short, or empty, where
    glmnet saturates or fails to converge.
    """
    return import_module(f"{__name__}.{backend}").solve


def get_installed_version(backend: str) -> str | None:
    try:
        return metadata.version(DISTRIBUTIONS[backend])
    except metadata.PackageNotFoundError:
        return None


def choose_backend(backend: str) -> str:
    """Resolve "auto" to the fastest glmnet installed, and check that it loads."""
    candidates = list(DISTRIBUTIONS) if backend == "auto" else [backend]
    chosen = next((name for name in candidates if get_installed_version(name)), None)
    if chosen is None:
        raise InputError(
            f"No glmnet was found for backend={backend!r}. Run `pip install glmstar`. "
            "For backend='r', install R, run install.packages('glmnet') in it, "
            "and `pip install rpy2`."
        )
    if chosen == "r" and "rpycall" in sys.modules:  # reticulate's module: R is the host
        raise InputError("backend='r' cannot start R from inside R. Use the default backend.")
    try:
        load_solver(chosen)
    except Exception as error:  # rpy2 has many ways to report a missing R or glmnet
        hint = R_REQUIREMENTS if chosen == "r" else ""
        cause = str(error).strip()
        raise InputError(f"backend={chosen!r} could not start: {cause}.{hint}") from error
    return chosen
