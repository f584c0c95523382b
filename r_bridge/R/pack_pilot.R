# Convert the user's data and annotations to a pilot record. Python does all joins and validation.

# The name of an unnamed vector in notes and reports, by argument.
default_column_names <- c(
  label = "label", time = "time", event = "event", covariates = "covariate 1", group = "group",
  batch = "batch"
)

pack_pilot <- function(x, label = NULL, covariates = NULL, group = NULL, batch = NULL, assay = NULL,
                       samples_in = NULL, time = NULL, event = NULL, ...) {
  options <- pack_options(list(...))
  annotations <- drop_nulls(list(
    label = label, time = time, event = event, covariates = covariates, group = group, batch = batch
  ))
  preparation <- NULL
  if (inherits(x, "trainsize_pilot")) {
    layout <- drop_nulls(list(assay = assay, samples_in = samples_in))
    argument_names <- names(c(annotations, layout, options))
    pilot <- reset_overridden_choices(x, argument_names)
    require_unset_in_pilot(pilot, argument_names)
    container <- new_container(pilot$x, "rows")
    annotations$batch <- look_up_unused_column(pilot, batch)
    annotations <- c(annotations, get_pilot_annotations(pilot))
    options <- c(options, get_pilot_options(pilot, argument_names))
    preparation <- list(
      notes = as.list(pilot$notes_without_ids), sources = as.list(pilot$sources),
      unused_columns = as.list(pilot$unused_columns),
      is_batch_detected = isTRUE(pilot$is_batch_detected)
    )
    sheet <- NULL
  } else {
    container <- read_container(x, assay, samples_in)
    sheet <- if (is.data.frame(x)) x else container$sheet
    annotations <- split_surv_label(annotations, sheet)
    if (length(container$derived_columns)) {
      options$ignore <- c(options[["ignore"]], container$derived_columns)
    }
  }
  formula_variables <- list()
  if (inherits(covariates, "formula")) {
    expansion <- expand_formula(covariates, sheet, dim(container$values))
    annotations$covariates <- expansion$covariates
    formula_variables <- expansion$variables
  }
  columns <- if (!is.null(container$sheet)) flatten_table(container$sheet)
  column_names <- c(names(columns), colnames(sheet))
  pack_argument <- function(name) pack_annotation(annotations[[name]], name, column_names)
  list(
    x = pack_matrix(container$values, keep_sparse = container$samples_are_cells),
    samples_in = pack_option(container$samples_in, "samples_in"),
    samples_are_cells = container$samples_are_cells,
    sheet = if (!is.null(columns)) pack_table(columns),
    text_columns = if (!is.null(container$text_columns)) pack_table(container$text_columns),
    value_kind = container$value_kind, library_sizes = pack_vector(container$library_sizes),
    offsets = if (!is.null(container$offsets)) pack_matrix(container$offsets),
    default_assay = container$default_assay, preparation = preparation,
    label = pack_argument("label"), time = pack_argument("time"), event = pack_argument("event"),
    covariates = pack_argument("covariates"), group = pack_argument("group"),
    batch = pack_argument("batch"), formula_variables = formula_variables, options = options
  )
}

# Returns NULL, FALSE, a list of column names, or a table.
pack_annotation <- function(value, argument_name, column_names) {
  if (is.null(value) || isFALSE(value)) {
    return(value)
  }
  if (inherits(value, "formula")) {
    raise_error(
      "`", argument_name, "` must be a column name or values; got the formula `", deparse1(value),
      "`. Only `covariates` takes a formula."
    )
  }
  if (is.character(value) && (length(value) == 1 || any(value %in% column_names))) {
    return(pack_vector(value))
  }
  if (inherits(value, "DataFrame")) value <- as.data.frame(value, optional = TRUE)
  pack_table(get_annotation_columns(value, argument_name), get_sample_ids(value))
}

get_annotation_columns <- function(value, argument_name) {
  if (is.list(value)) {
    return(value)
  }
  if (!is.matrix(value)) {
    return(stats::setNames(list(value), default_column_names[[argument_name]]))
  }
  load_bit64_methods(value)
  columns <- lapply(seq_len(ncol(value)), function(index) value[, index])
  stats::setNames(columns, colnames(value, do.NULL = FALSE, prefix = "V"))
}

# Replaces a `label` that is a Surv, or that names one in `sheet`, with `time` and `event`.
split_surv_label <- function(annotations, sheet) {
  label <- annotations[["label"]]
  is_column_name <- is.character(label) && length(label) == 1 && label %in% colnames(sheet)
  surv <- if (is_column_name) sheet[[label]] else label
  if (!inherits(surv, "Surv") || any(c("time", "event") %in% names(annotations))) {
    return(annotations)
  }
  if (attr(surv, "type") != "right") {
    raise_error(
      "`label` must be a Surv of type 'right'; got type '", attr(surv, "type"), "'. Pass ",
      "Surv(time, event), with TRUE for the one event of interest."
    )
  }
  columns <- unclass(surv)
  if (is_column_name) rownames(columns) <- NULL
  annotations$label <- NULL
  c(annotations, list(time = columns[, "time"], event = columns[, "status"]))
}

# A prepared pilot accepts only the arguments that its preparation left unset.
require_unset_in_pilot <- function(pilot, argument_names) {
  is_accepted <- c(
    exclude = TRUE, ignore = TRUE, missing = TRUE, positive = is.factor(pilot$y),
    negative = is.factor(pilot$y), covariates = !length(pilot$covariates),
    group = !length(pilot$groups), batch = !length(pilot$batches)
  )
  conflicting_names <- setdiff(argument_names, names(which(is_accepted)))
  if (length(conflicting_names)) {
    raise_error(
      "`", conflicting_names[1], "` does not apply to this pilot, whose preparation already set ",
      "it. Omit it here, or pass it to read_pilot() or make_pilot()."
    )
  }
}

get_pilot_annotations <- function(pilot) {
  outcome <- if (is.data.frame(pilot$y)) as.list(pilot$y) else list(label = pilot$y)
  drop_nulls(c(outcome, list(
    covariates = if (length(pilot$covariates)) pilot$covariates, group = pilot$groups,
    batch = if (length(pilot$batches)) stats::setNames(list(pilot$batches), pilot$batch_name)
  )))
}

# A case class that the user did not specify is inferred again, so that an unknown one stays so.
get_pilot_options <- function(pilot, argument_names) {
  is_recoded <- any(c("positive", "negative") %in% argument_names)
  is_inferred <- any(c("case_class_inferred", "case_class_unknown") %in% pilot$note_codes)
  keeps_case_class <- nlevels(pilot$y) == 2 && !is_recoded && !is_inferred
  drop_nulls(list(
    scale = "none", outcome = if (!is_recoded) pilot$outcome,
    positive = if (keeps_case_class) levels(pilot$y)[2]
  ))
}

# Removes the detected batches and the notes that the arguments override.
reset_overridden_choices <- function(pilot, argument_names) {
  outdated_codes <- if (any(c("positive", "negative") %in% argument_names)) {
    c("case_class_specified", "case_class_inferred", "case_class_unknown")
  }
  if (isTRUE(pilot$is_batch_detected) && any(c("batch", "ignore") %in% argument_names)) {
    pilot[c("batches", "batch_name", "is_batch_detected")] <- NULL
    outdated_codes <- c(outdated_codes, "batch_detected", "measured_within_batches")
  }
  if (any(pilot$note_codes %in% outdated_codes)) {
    pilot$notes_without_ids <- pilot$notes_without_ids[!pilot$note_codes %in% outdated_codes]
  }
  pilot
}

# Returns the unused column of `pilot` that `value` names, as a table, or else `value`.
look_up_unused_column <- function(pilot, value) {
  column <- Find(function(column) identical(column$name, value), pilot$unused_columns)
  if (is.null(column)) value else stats::setNames(list(column$values), column$name)
}
