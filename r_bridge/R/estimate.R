#' Estimate the training size from a pilot
#'
#' Bioconductor's containers hold genes in rows. A bare matrix has its samples on the axis whose
#' names match the outcome's, or else whose length does; a square one needs `samples_in`.
#' Values with sample names are joined by them. Counts are normalised and logged, missing values are
#' imputed, and clinical columns among the genes are dropped. Each such step is a message of class
#' `trainsize_note`, with a `code`. Invalid input is an error of class `trainsize_input_error`.
#'
#' A DGEList's `offset`, or else its `lib.size` and `norm.factors`, are applied as by
#' [edgeR::cpm()]; if none has been set, the counts are TMM-normalised. The cells of a
#' SingleCellExperiment are summed by donor. Every unused column of the sample annotation is tested
#' as a confounder.
#'
#' @param x A SummarizedExperiment, SingleCellExperiment, ExpressionSet, DGEList, limma EList,
#'   matrix, sparse Matrix or data frame, or a pilot from [read_pilot()], [make_pilot()] or
#'   [draw_pilot()]. A pilot accepts `covariates`, `group` or `batch` only if it has none.
#' @param label The outcome: classes, continuous values or a right-censored [survival::Surv()].
#'   Either the name of a column of the sample annotation (or of a data frame `x`), or the values.
#' @param time,event For survival, instead of `label`: the time to the event or to last contact,
#'   and whether the event occurred, such as 1 or 0, or Dead or Alive. Each is a name or the values.
#' @param outcome `"continuous"` or `"multiclass"`, where `label` is not two classes or survival.
#' @param covariates Clinical variables, which are never penalised: a formula such as
#'   `~ log(age) + sex * stage`, column names, or the values. A formula's variables are looked up in
#'   the sample annotation, and then in the formula's environment. A missing value is imputed with
#'   its variable's median or mode, so no sample is dropped.
#' @param group,batch A column name, or the values. Samples of one `group` are never on both sides
#'   of a split, and performance is measured within each `batch`. For a SingleCellExperiment,
#'   `group` is the donor. By default both are detected from the data; `FALSE` means none.
#' @param exclude,include Names of features to drop, and to keep although they resemble clinical
#'   columns.
#' @param ignore Names of columns of the sample annotation that are neither confounders nor
#'   subjects, although they are associated with the outcome.
#' @param method One or more of `"disjoint"`, `"eiv"` and `"learning_curve"`.
#' @param learner One or more of `"lasso"` (the default), `"ridge"` and `"forest"`, or a
#'   scikit-learn estimator from reticulate. Several methods or learners are compared.
#' @param assay The assay's name or index; by default the one named `counts`, or else the first.
#' @param positive,negative The labels of class 1 and class 0, or of an event and of censoring.
#' @param scale `"auto"`, `"linear"` (to be logged), `"none"` or `"paper"`; or the kind of value:
#'   `"counts"`, `"relative_abundances"`, `"intensities"`, `"proportions"`, `"percentages"`, `"ct"`,
#'   `"logged"` or `"genotypes"`.
#' @param samples_in `"rows"` or `"columns"`, for a bare matrix.
#' @param seed A whole number. By default it comes from R's generator, so [set.seed()] applies.
#' @param missing What to do with `NA` among the expression values: `"impute"` or `"refuse"`.
#' @param progress Whether to show a progress bar; or a function of the completed and total fits.
#' @param ... Further options, as in Python:
#'   * `confidence`: the level of the intervals.
#'   * `n_repeats`: the number of resampling repeats.
#'   * `n_jobs`: the cores to use, by default all that are allocated. It changes no number.
#'   * `scheduler`: the address of a Dask scheduler, to run on its cluster.
#'   * `cv_loss` and `l1_ratio`: how the penalty is tuned, and the elastic net's mix.
#'   * `exact` and `backend`: how finely the lasso is fitted, and by which build of glmnet.
#'   * `n_bootstraps` and `box_cox`: for the method `"eiv"`.
#' @return A `trainsize_fit`: a plain list with the data frames `table`, `limit`, `adequacy` and
#'   `features` (those selected most often). If no size is estimable, it has a `reason` and, for a
#'   pilot with no signal, a `next_step`. See [sample_size()] for its queries.
#' @examplesIf python_side_ready()
#' set.seed(1)
#' x <- matrix(rnorm(50 * 100), nrow = 50)
#' estimate_size(x, label = x[1, ] + rnorm(100) > 0, n_repeats = 3, n_jobs = 1)
#' months <- rexp(100, exp(x[1, ]) / 30)
#' estimate_size(x, time = pmin(months, 60), event = months < 60, n_repeats = 3, n_jobs = 1)
#' @export
estimate_size <- function(x, label = NULL, covariates = NULL, group = NULL, method = "disjoint",
                          assay = NULL, positive = NULL, negative = NULL, scale = NULL,
                          samples_in = NULL, seed = NULL, progress = interactive(),
                          batch = NULL, exclude = NULL, include = NULL, time = NULL, event = NULL,
                          outcome = NULL, learner = NULL, missing = "impute", ..., ignore = NULL) {
  pilot <- pack_pilot(
    x, label, covariates, group, batch, assay, samples_in, time, event,
    positive = positive, negative = negative, exclude = exclude, include = include,
    ignore = ignore, outcome = outcome, scale = scale, missing = missing
  )
  options <- pack_options(list(
    method = method, learner = learner, rng = resolve_seed(seed),
    progress = make_progress_callback(progress), ...
  ))
  response <- call_python("estimate", pilot = pilot, options = options)
  require_keys(response, c("fit", "new_notes"))
  signal_notes(response$new_notes)
  unpack_fit(response$fit)
}

#' Plan from a published AUC, with no pilot
#'
#' The study should resemble yours in outcome, patients and assay, and must have selected its
#' features inside the cross-validation.
#'
#' @param auc The published cross-validated AUC.
#' @param n The sample size of that study.
#' @param ... `prevalence`, the proportion of cases in that study, and `confidence`, as in Python.
#' @return A `trainsize_fit`. See [sample_size()] for its queries.
#' @examplesIf python_side_ready()
#' predict(from_reported(auc = 0.78, n = 90, prevalence = 0.5), n = c(200, 400))
#' @export
from_reported <- function(auc, n, ...) {
  unpack_fit(call_python("from_reported", options = pack_options(list(auc = auc, n = n, ...))))
}

unpack_fit <- function(fit) {
  table_keys <- c("table", "limit", "adequacy", "features")
  require_keys(fit, c(
    table_keys, "json", "text", "method", "learner", "outcome", "pilot_size", "reason",
    "next_step", "notes", "inputs", "loaded_from"
  ))
  fit[table_keys] <- lapply(fit[table_keys], unpack_table)
  fit$notes <- as.character(fit$notes)
  structure(fit, class = "trainsize_fit")
}
