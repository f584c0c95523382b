"""R's glmnet through rpy2. R has one thread, so this back end runs in processes."""

import os
from unittest import mock

import numpy as np

from trainsize.arrays import Array
from trainsize.learners.glmnet.backends import Problem

# Starting R puts its libraries first, and a worker started later could load the wrong libpython.
with mock.patch.dict(os.environ):
    from rpy2 import rinterface, robjects

    _r_home = os.environ["R_HOME"]
if "R_HOME" not in os.environ:
    os.putenv("R_HOME", _r_home)  # the running R needs it; this leaves os.environ as it was

_fit_path = robjects.r("""
loadNamespace("glmnet")
function(family, x, y, weights, factors, penalties, settings) {
  x <- matrix(x, nrow = length(weights))
  if (all(x == rep(x[1, ], each = nrow(x)))) return(numeric())
  rows <- seq_len(1 + ncol(x))
  if (ncol(x) == 1) {
    # glmnet requires two columns, and ignores a constant one.
    x <- cbind(x, 0)
    factors <- rep(factors, 2)
  }
  y <- switch(family,
    binomial = cbind(1 - y, y),
    multinomial = matrix(y, nrow(x)),
    cox = matrix(y, nrow(x), dimnames = list(NULL, c("time", "status"))),
    gaussian = y
  )
  parameters <- names(formals(glmnet::glmnet))
  control <- list(thresh = settings[2], maxit = settings[3])
  if ("control" %in% parameters) control <- list(control = control)
  if ("cox.ties" %in% parameters) control$cox.ties <- "breslow"
  arguments <- c(control, list(
    x, y, family = family, weights = weights, alpha = settings[1], lambda = penalties,
    penalty.factor = factors, standardize = settings[4] == 1, type.gaussian = "naive"
  ))
  # A multinomial fit that fails at its first penalty raises an error as it names its empty path.
  ignore_empty_path <- function(error) if (!grepl("dimnames", conditionMessage(error))) stop(error)
  fit <- tryCatch(suppressWarnings(do.call(glmnet::glmnet, arguments)), error = ignore_empty_path)
  if (!any(is.finite(fit$lambda))) return(numeric())
  coefficients <- if (family == "multinomial") fit$beta else list(fit$beta)
  intercepts <- if (family == "cox") 0 else fit$a0
  intercepts <- matrix(intercepts, length(coefficients), length(fit$lambda))
  unlist(lapply(seq_along(coefficients), function(k) {
    as.vector(rbind(intercepts[k, ], as.matrix(coefficients[[k]]))[rows, is.finite(fit$lambda)])
  }))
}
""")


def solve(problem: Problem) -> Array:
    settings = np.array(
        [problem.l1_ratio, problem.threshold, problem.max_passes, problem.standardise]
    )
    arguments = (
        problem.x,
        problem.y,
        problem.weights,
        problem.factors,
        problem.penalties,
        settings,
    )
    vectors = [
        rinterface.FloatSexpVector.from_memoryview(values.astype(float).ravel("F").data)
        for values in arguments
    ]
    path = np.array(_fit_path(problem.family, *vectors), dtype=float)
    classes = problem.y.shape[1:] if problem.family == "multinomial" else ()
    return path.reshape((problem.x.shape[1] + 1, -1, *classes), order="F")
