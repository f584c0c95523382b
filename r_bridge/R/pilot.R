#' Read a pilot from files, or prepare one from R's objects
#'
#' A pilot holds the data as they will be analysed: joined, filtered and normalised. Inspect it
#' before a long run, or pass it to [estimate_size()] more than once.
#'
#' @param expression A table, GEO series matrix, GCT, h5ad, or directory of count files.
#' @param samples The sample sheet, unless `expression` has the outcome. It is joined by id.
#' @param label The column that holds the classes, or a continuous outcome.
#' @param covariates Names of columns, or their sum as a formula, such as `~ age + sex`.
#' @param ... `time` and `event` (instead of `label`), `outcome`, `positive`, `negative`, `group`,
#'   `batch`, `exclude`, `include`, `ignore`, `scale` and `samples_in`, as in [estimate_size()].
#'   `make_pilot()` also takes its `covariates`, `assay` and `missing`. `read_pilot()` also takes
#'   `sample_id` (the sheet's column of ids), `decimal` (`"."` or `","`) and `layer` (of an h5ad).
#' @param x For `make_pilot()`, any `x` of [estimate_size()]. For `print()`, a pilot.
#' @return A `trainsize_pilot`: a list with the prepared matrix `x` (samples in rows), `y`,
#'   `outcome`, `covariates`, `groups`, `batches`, `unused_columns` (to be tested as
#'   confounders), `sources` (the files read), `notes` and their `note_codes`. `y` is a factor, a
#'   numeric vector, or a data frame of `time` and `event`.
#' @examplesIf python_side_ready()
#' path <- tempfile(fileext = ".csv")
#' write.csv(data.frame(status = c("case", "control"), matrix(rnorm(120), 40)), path)
#' read_pilot(path, label = "status")
#' make_pilot(read.csv(path), label = "status")
#' @export
read_pilot <- function(expression, samples = NULL, label = NULL, ..., covariates = NULL) {
  if (inherits(covariates, "formula")) {
    formula <- covariates
    covariates <- get_additive_variables(formula)
    if (is.null(covariates)) {
      raise_error(
        "`covariates` must be a sum of columns in read_pilot(), such as `~ age + sex`; got `",
        deparse1(formula), "`. Add other terms to the sample sheet, or read it into R and pass ",
        "the formula to estimate_size()."
      )
    }
  }
  options <- pack_options(list(
    expression = expression, samples = samples, label = label, covariates = covariates, ...
  ))
  unpack_pilot(call_python("read_pilot", options = options))
}

#' @rdname read_pilot
#' @export
make_pilot <- function(x, label = NULL, ...) {
  unpack_pilot(call_python("make_pilot", pilot = pack_pilot(x, label, ...)))
}

#' @rdname read_pilot
#' @export
print.trainsize_pilot <- function(x, ...) {
  y <- if (is.data.frame(x$y)) factor(x$y$event, 0:1, c("censored", "events")) else x$y
  description <- if (is.factor(y)) toString(paste(table(y), levels(y))) else x$outcome
  header <- sprintf("Pilot of %d samples (%s) and %d features", nrow(x$x), description, ncol(x$x))
  writeLines(c(header, x$notes))
  invisible(x)
}

unpack_pilot <- function(pilot) {
  text_keys <- c("sources", "notes", "notes_without_ids", "note_codes")
  require_keys(pilot, c(
    text_keys, "x", "y", "outcome", "classes", "covariates", "groups", "batches", "batch_name",
    "is_batch_detected", "unused_columns"
  ))
  pilot$x <- unpack_matrix(pilot$x)
  if (pilot$outcome == "survival") {
    pilot$y <- data.frame(time = pilot$y[[1]], event = pilot$y[[2]])
  } else if (length(pilot$classes)) {
    pilot$y <- factor(pilot$y, seq_along(pilot$classes) - 1, unlist(pilot$classes))
  }
  pilot$classes <- NULL
  pilot$covariates <- unpack_table(pilot$covariates)
  pilot[text_keys] <- lapply(pilot[text_keys], as.character)
  structure(pilot, class = "trainsize_pilot")
}
