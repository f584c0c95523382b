query_result <- function(result, query, options) {
  options <- pack_options(options)
  formula <- get_formula_arguments(result)
  if (length(formula)) {
    return(call_python("query_formula", formula = formula, query = query, options = options))
  }
  if (!inherits(result, "trainsize_fit")) {
    raise_error(
      "`fit` must be a result of estimate_size(), from_reported() or monte_carlo(); got ",
      format_value(result), "."
    )
  }
  call_python(
    "query_fit",
    json = result$json, input_paths = as.list(result$inputs),
    loaded_paths = as.list(result$loaded_from), query = query, options = options
  )
}

query_table <- function(.fit, .query, ...) unpack_table(query_result(.fit, .query, list(...)))

write_output <- function(fit, query, path, options) {
  query_result(fit, query, c(list(path = path.expand(path)), options))
  invisible(path)
}

#' Query a result
#'
#' None of these refits. With several methods or learners, each table gains a `method` or `learner`
#' column. A table with `NA` in it has a `reason` column.
#'
#' * `sample_size()`: the size at which `metric` comes within `tolerance` of its limit, or reaches
#'   `target`, or past which twice the samples add less than `doubling`, or at which the features
#'   add `added_value` to the covariates. `n` is `NA` where `reason` says why; `high` is `NA` where
#'   there is no upper bound. `events`, or a column per class such as `n_tumour`, breaks it down.
#' * `predict()`: each metric at sizes `n`, with bounds.
#' * `gain()`: what multiples of the pilot's size would add.
#' * `covariates_alone()` and `added_value()`: what the covariates achieve without the features, and
#'   what the features add to that.
#' * `expected_calibration()`: the calibration slope and Brier score, for two classes.
#' * `expected_sensitivity()`: the sensitivity at a given specificity, for two classes.
#' * `predictive_values()`: sensitivity, specificity, PPV and NPV of the more probable class.
#' * `share_within()`: the probability that a study is within `tolerance`.
#' * `as.data.frame()`: what was measured. `summary()` adds it and every check to the print-out.
#' * `write_report()` writes an HTML page, `save_figure()` its figure as SVG, PDF or PNG, and
#'   `save_result()` the JSON that `load_result()`, Python and the shell can open. [saveRDS()] works
#'   too.
#'
#' [plan_study()] adds the validation set and the cost.
#'
#' @param fit,object,x A `trainsize_fit`. `write_report()` and `save_figure()` also take the result
#'   of [formula_size()].
#' @param tolerance,target,doubling,added_value One or more goals. With none, the default goals.
#' @param metric By default the primary metric. Two classes have `"auc"`, `"accuracy"` and
#'   `"slope"`; several have `"auc"` and `"accuracy"`; survival has `"concordance"`; and a
#'   continuous outcome has `"concordance"` and `"r2"`.
#' @param specificity In `sample_size()`, it makes the goal one of sensitivity at this specificity.
#' @param assurance The probability, such as 0.8, that the finished study meets the goal.
#' @param n Training sizes.
#' @param multiples Multiples of the pilot's size.
#' @param prevalence The proportion of class 1 in the target population; by default the pilot's.
#' @param path A file path.
#' @param ... For the writers and `summary()`, the goals of `sample_size()` and the options of
#'   [plan_study()]. For `sample_size()` and the tables, a `confidence` level and a `case_share`:
#'   the proportion of cases or events in the future study.
#' @return A data frame, except that the writers return `path` and `load_result()` a fit.
#' @examplesIf python_side_ready()
#' pilot <- draw_pilot(gaussian_population(n_features = 50, covariance = "ar1"), 100, seed = 1)
#' fit <- estimate_size(pilot, n_repeats = 3, n_jobs = 1, seed = 1)
#' sample_size(fit, tolerance = c(0.02, 0.01))
#' predict(fit, n = c(200, 400))
#' gain(fit)
#' expected_calibration(fit, 200)
#' expected_sensitivity(fit, 200, specificity = 0.9)
#' predictive_values(fit, 200, prevalence = 0.1)
#' share_within(fit, 0.02, n = 400)
#' summary(fit)
#' write_report(fit, tempfile(fileext = ".html"))
#' load_result(save_result(fit, tempfile(fileext = ".json")))
#' @export
sample_size <- function(fit, tolerance = NULL, metric = NULL, target = NULL, assurance = NULL,
                        doubling = NULL, added_value = NULL, specificity = NULL, ...) {
  sizes <- query_table(
    fit, "sizes",
    tolerance = tolerance, metric = metric, target = target, assurance = assurance,
    doubling = doubling, added_value = added_value, specificity = specificity, ...
  )
  key_columns <- c("method", "learner")
  goal_columns <- c("target", "doubling", "added_value", "specificity")
  constant_columns <- Filter(function(name) length(unique(sizes[[name]])) == 1, key_columns)
  empty_columns <- Filter(function(name) all(is.na(sizes[[name]])), c(goal_columns, "events"))
  first_columns <- c(key_columns, "tolerance", goal_columns, "n", "low", "high", "events")
  last_columns <- c("interval", "reason", "note")
  ordered_columns <- c(setdiff(union(first_columns, names(sizes)), last_columns), last_columns)
  sizes[setdiff(ordered_columns, c(constant_columns, empty_columns))]
}

#' @rdname sample_size
#' @importFrom stats predict
#' @export
predict.trainsize_fit <- function(object, n, ...) query_table(object, "performance", n = n, ...)

#' @rdname sample_size
#' @export
gain <- function(fit, multiples = c(2, 4), ...) {
  query_table(fit, "gain", multiples = multiples, ...)
}

#' @rdname sample_size
#' @export
added_value <- function(fit, n, ...) query_table(fit, "added_value", n = n, ...)

#' @rdname sample_size
#' @export
covariates_alone <- function(fit, n, ...) query_table(fit, "covariates_alone", n = n, ...)

#' @rdname sample_size
#' @export
expected_calibration <- function(fit, n, ...) query_table(fit, "calibration", n = n, ...)

#' @rdname sample_size
#' @export
expected_sensitivity <- function(fit, n, specificity, ...) {
  query_table(fit, "sensitivity", n = n, specificity = specificity, ...)
}

#' @rdname sample_size
#' @export
predictive_values <- function(fit, n, prevalence = NULL, ...) {
  query_table(fit, "predictive_values", n = n, prevalence = prevalence, ...)
}

#' @rdname sample_size
#' @export
share_within <- function(fit, tolerance, n, metric = NULL) {
  query_table(fit, "share_within", tolerance = tolerance, n = n, metric = metric)
}

#' @rdname sample_size
#' @export
print.trainsize_fit <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

#' @rdname sample_size
#' @export
summary.trainsize_fit <- function(object, ...) {
  if (...length()) object$text <- query_result(object, "summary", list(...))
  structure(object[c("text", "adequacy", "notes", "table")], class = "summary.trainsize_fit")
}

#' @rdname sample_size
#' @export
print.summary.trainsize_fit <- function(x, ...) {
  checks <- paste0("[", x$adequacy$verdict, "] ", x$adequacy$sentence)
  writeLines(c(x$text, "", strwrap(c(checks, x$notes), exdent = 2), "", "Measured:"))
  print(x$table, digits = 3, row.names = FALSE)
  invisible(x)
}

#' @rdname sample_size
#' @export
as.data.frame.trainsize_fit <- function(x, ...) x$table

#' @rdname sample_size
#' @export
write_report <- function(fit, path, ...) write_output(fit, "report", path, list(...))

#' @rdname sample_size
#' @export
save_figure <- function(fit, path, ...) write_output(fit, "save_figure", path, list(...))

#' @rdname sample_size
#' @export
save_result <- function(fit, path, ...) write_output(fit, "save", path, list(...))

#' @rdname sample_size
#' @export
load_result <- function(path) unpack_fit(call_python("load", path = path.expand(path)))
