# Convert a formula of covariates to its model matrix, with a row for every sample.

# Returns the variable names of an additive formula such as `~ age + sex`, and otherwise NULL.
get_additive_variables <- function(formula) {
  if (length(formula) != 2) {
    raise_error(
      "`covariates` must be a one-sided formula, such as `~ age`; got `", deparse1(formula),
      "`. Pass the outcome as `label`."
    )
  }
  if (any(c(".", "|", "offset") %in% all.names(formula))) {
    raise_error(
      "`covariates` must name each covariate, with no `.`, offset or random effect; got `",
      deparse1(formula), "`. Pass subjects as `group` and batches as `batch`."
    )
  }
  terms <- lapply(attr(stats::terms(formula), "term.labels"), str2lang)
  if (all(vapply(terms, is.name, TRUE))) vapply(terms, as.character, "")
}

# Returns `covariates`, as column names or a model matrix, and the matrix's packed `variables`,
# which Python checks for target leakage. `axis_lengths` are the possible sample counts.
expand_formula <- function(formula, sheet, axis_lengths) {
  columns <- flatten_table(sheet)
  additive_variables <- get_additive_variables(formula)
  if (!is.null(additive_variables) && all(additive_variables %in% names(columns))) {
    covariates <- if (length(additive_variables)) additive_variables
    return(list(covariates = covariates, variables = list()))
  }
  sheet_variables <- columns[intersect(all.vars(formula), names(columns))]
  external_names <- setdiff(all.vars(formula), names(columns))
  external_variables <- find_sample_variables(external_names, environment(formula), axis_lengths)
  ids <- find_common_ids(external_variables, if (length(sheet_variables)) list(rownames(sheet)))
  imputed_variables <- impute_variables(c(sheet_variables, external_variables))
  model_matrix <- build_model_matrix(formula, imputed_variables, names(columns))
  rownames(model_matrix) <- ids
  variables <- list(
    if (length(sheet_variables)) pack_vector(names(sheet_variables)),
    if (length(external_variables)) pack_table(external_variables, ids)
  )
  list(covariates = model_matrix, variables = drop_nulls(variables))
}

# Returns those of the named objects that are vectors with one value per sample.
find_sample_variables <- function(names, envir, axis_lengths) {
  objects <- mget(names, envir, inherits = TRUE, ifnotfound = list(NULL))
  is_sample_variable <- function(object) {
    is.atomic(object) && is.null(dim(object)) && length(object) %in% axis_lengths
  }
  Filter(is_sample_variable, objects)
}

# A formula pairs its variables by position, so the variables with sample ids must agree on them.
find_common_ids <- function(variables, sheet_ids) {
  ids <- lapply(variables, names)
  if (!length(unlist(ids))) {
    return(NULL)
  }
  if (length(unique(c(ids, sheet_ids))) > 1) {
    raise_error(
      "The variables of `covariates` must have the same sample ids in the same order; those of ",
      format_names(names(variables)), " do not. Add them to the sample annotation, or pass a ",
      "data frame of covariates."
    )
  }
  ids[[1]]
}

# Imputation comes before the terms, so that all terms of a variable agree and poly() can run.
impute_variables <- function(variables) {
  apply_imputation <- function(variable, imputation) {
    require_keys(imputation, c("numbers", "source_rows"))
    if (is.null(imputation$source_rows)) {
      return(imputation$numbers)
    }
    variable[imputation$source_rows, drop = TRUE]
  }
  Map(apply_imputation, variables, call_python("impute_variables", table = pack_table(variables)))
}

build_model_matrix <- function(formula, variables, column_names) {
  model_matrix <- tryCatch(
    stats::model.matrix(formula, stats::model.frame(formula, variables, na.action = "na.pass")),
    error = function(error) {
      raise_error(
        "The formula of `covariates` could not be evaluated: ", conditionMessage(error), ".",
        if (length(column_names)) {
          paste0(" The sample annotation has the columns ", format_names(column_names), ".")
        }
      )
    }
  )
  invalid_counts <- colSums(!is.finite(model_matrix))
  if (any(invalid_counts > 0)) {
    index <- which.max(invalid_counts)
    raise_error(
      "Each term of `covariates` must be finite; '", names(index), "' is missing or infinite for ",
      invalid_counts[index], " of ", nrow(model_matrix), " samples. Change the formula, for ",
      "example from log(x) to log1p(x)."
    )
  }
  model_matrix[, attr(model_matrix, "assign") > 0, drop = FALSE]
}
