#' Plan the whole study
#'
#' `plan_study()` gives the training and validation sets, the samples to recruit and their cost.
#' Given a `total` or a `budget`, it gives their best split and its expected performance.
#' `validation_size()` sizes a validation set alone: for two classes by the criteria of Riley et al.
#' (2021), and for other outcomes by the precision of their primary metric.
#'
#' @param fit A `trainsize_fit`, or the result of [formula_size()].
#' @param ... For `plan_study()`: one goal of [sample_size()], `case_share`, `total` or `budget`,
#'   `cost` (or `case_cost` and `control_cost`), `failure_rate`, `count_pilot`, `auc_width` or
#'   `concordance_width`, `slope_width`, `oe_width` and `validation_events`. For
#'   `validation_size()`: `auc_width`, `slope_width` and `oe_width` (`NULL` disables either of the
#'   last two); `class_shares` for several classes; or `concordance` and `concordance_width`, with
#'   `event_share` or `outcome = "continuous"`. All are as in Python.
#' @param auc The anticipated AUC.
#' @param prevalence The proportion of cases in the validation set.
#' @param x A `trainsize_plan`.
#' @return A `trainsize_plan`: a list of the fields of Python's `Plan` (`training`, `validation`,
#'   `recruit`, `cost`, `expected`, ...) or `ValidationSize` (`n`, `by_criterion`, ...). A value
#'   that is not estimable is `NA`, and `reason` says why. A fit of several methods or learners
#'   gives a named list of plans.
#' @examplesIf python_side_ready()
#' fit <- from_reported(auc = 0.78, n = 90, prevalence = 0.5)
#' plan_study(fit, target = 0.8, cost = 200, failure_rate = 0.1)
#' plan_study(fit, total = 300)$training
#' validation_size(auc = 0.8, prevalence = 0.3)$by_criterion
#' validation_size(concordance = 0.7, event_share = 0.4)
#' @export
plan_study <- function(fit, ...) {
  plans <- lapply(query_result(fit, "plan", list(...)), unpack_plan)
  if (length(plans) == 1) plans[[1]] else plans
}

#' @rdname plan_study
#' @export
validation_size <- function(auc = NULL, prevalence = NULL, ...) {
  options <- c(drop_nulls(list(auc = auc, prevalence = prevalence)), list(...))
  unpack_plan(call_python("validation_size", options = pack_options(options, keep_null = TRUE)))
}

#' @rdname plan_study
#' @export
print.trainsize_plan <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

unpack_plan <- function(record) {
  require_keys(record, c("fields", "text"))
  plan <- c(record$fields, record["text"])
  plan["by_criterion"] <- list(unlist(plan$by_criterion))
  plan[vapply(plan, is.null, TRUE)] <- NA
  structure(plan, class = "trainsize_plan")
}
