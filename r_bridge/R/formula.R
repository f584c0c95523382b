assumption_names <- c("fold_change", "sd", "n_features", "prevalence", "variant", "observed")

# Returns the arguments that produced one row of formula_size(), or NULL for any other object.
get_formula_arguments <- function(result) {
  argument_names <- c("tolerance", assumption_names)
  if (is.data.frame(result) && nrow(result) == 1 && all(argument_names %in% names(result))) {
    Filter(Negate(is.na), as.list(result[argument_names]))
  }
}

call_formula <- function(.entry_point, ...) {
  unpack_table(call_python(.entry_point, options = pack_options(list(...))))
}

#' Plan from a fold change, with no pilot
#'
#' The formula of Dobbin and Simon (2007) and Dobbin, Zhao and Simon (2008).
#'
#' * `formula_size()`: the size at which accuracy is within `tolerance` of the best possible.
#'   Its result includes the assumptions. Pass it to [plan_study()], [write_report()] or
#'   [save_figure()].
#' * `formula_grid()` and `plot_formula()`: that size over fold changes and prevalences.
#' * `formula_performance()`: expected accuracy, sensitivity and specificity at size `n`.
#' * `lowest_error()`: the Bayes error rate, below which no classifier can go.
#' * `tolerance_reached()`: how close a finished study came, from its data `x` and `label`, or from
#'   `max_t`, `n` and `n_features`.
#'
#' @param tolerance The tolerance in accuracy.
#' @param fold_change With `sd`, the ratio of expression between the classes: 2 is twice as much.
#'   Without it, the difference in mean log expression over the within-class SD.
#' @param sd The SD of log2 expression within a class.
#' @param n_features,n_informative The number of features, and of those that differ.
#' @param prevalence The proportion of class 1.
#' @param n A training size.
#' @param x,label,group,ignore A pilot of two classes, as in [estimate_size()]. For its other
#'   options, pass a pilot from [make_pilot()].
#' @param ... `variant` (`"averaged"`, `"2008"` or `"2007"`), and the other arguments of the Python
#'   function: `observed`, `n_informative`, `max_t`.
#' @return A data frame; a number for `lowest_error()`.
#' @examplesIf python_side_ready()
#' formula_size(tolerance = 0.1, fold_change = 1.6, n_features = 22000)
#' formula_size(tolerance = 0.1, fold_change = 2, n_features = 22000, sd = 0.625)
#' formula_grid(0.1, c(1, 1.5), 22000, prevalence = c(0.5, 0.2))
#' plot_formula(0.1, c(1, 1.5, 2), 22000)
#' formula_performance(60, 1.6, 22000)
#' lowest_error(1.6, n_informative = 5)
#' tolerance_reached(max_t = 8, n = 60, n_features = 22000)
#' @export
formula_size <- function(tolerance, fold_change, n_features, prevalence = 0.5, ..., sd = NULL) {
  size <- call_formula(
    "formula_size",
    tolerance = tolerance, fold_change = fold_change, n_features = n_features,
    prevalence = prevalence, sd = sd, ...
  )
  size[c("tolerance", "n", "n_class_0", "n_class_1", "reason", "note", assumption_names)]
}

#' @rdname formula_size
#' @export
formula_grid <- function(tolerance, fold_change, n_features, prevalence = 0.5, ...) {
  call_formula(
    "formula_grid",
    tolerance = tolerance, fold_changes = fold_change, n_features = n_features,
    prevalences = prevalence, ...
  )
}

#' @rdname formula_size
#' @export
formula_performance <- function(n, fold_change, n_features, prevalence = 0.5, ...) {
  call_formula(
    "formula_performance",
    n = n, fold_change = fold_change, n_features = n_features, prevalence = prevalence, ...
  )
}

#' @rdname formula_size
#' @export
lowest_error <- function(fold_change, n_informative = 1, prevalence = 0.5, sd = NULL) {
  call_formula(
    "lowest_error",
    fold_change = fold_change, n_informative = n_informative, prevalence = prevalence, sd = sd
  )$error
}

#' @rdname formula_size
#' @export
tolerance_reached <- function(x = NULL, label = NULL, group = NULL, ..., ignore = NULL) {
  pilot_arguments <- drop_nulls(list(label = label, group = group, ignore = ignore))
  if (is.null(x) && length(pilot_arguments)) {
    raise_error("`", names(pilot_arguments)[1], "` applies only with data; `x` is NULL.")
  }
  pilot <- if (!is.null(x)) pack_pilot(x, label, group = group, ignore = ignore)
  unpack_table(call_python("tolerance_reached", pilot = pilot, options = pack_options(list(...))))
}
