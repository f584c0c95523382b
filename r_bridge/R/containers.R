# Extract the values, the sample sheet and the metadata of each supported class of `x`.

# `sheet` is a sample annotation. `text_columns` are a data frame's non-numeric columns.
# `default_assay` is set where one of several assays was chosen by default. `derived_columns` are
# sheet columns that edgeR computed from the values, whose totals are tested as confounders anyway.
new_container <- function(values, samples_in, sheet = NULL, text_columns = NULL, value_kind = NULL,
                          library_sizes = NULL, offsets = NULL, default_assay = NULL,
                          samples_are_cells = FALSE, derived_columns = NULL) {
  mget(names(formals()), environment())
}

read_container <- function(x, assay, samples_in) {
  if (!is.null(assay) && !inherits(x, c("SummarizedExperiment", "ExpressionSet"))) {
    raise_error(
      "`assay` applies only to a SummarizedExperiment or an ExpressionSet; `x` is of class '",
      class(x)[1], "'."
    )
  }
  container <- if (inherits(x, "SummarizedExperiment")) {
    read_summarized_experiment(x, assay)
  } else if (inherits(x, "ExpressionSet")) {
    assay_names <- Biobase::assayDataElementNames(x)
    assay_name <- assay_names[find_assay_index(assay, assay_names, "exprs")]
    new_container(Biobase::assayDataElement(x, assay_name), "columns", Biobase::pData(x))
  } else if (inherits(x, "DGEList")) {
    read_dge_list(x)
  } else if (inherits(x, "EList")) {
    new_container(x$E, "columns", x$targets, derived_columns = get_derived_columns(x$targets))
  } else if (is.data.frame(x)) {
    read_data_frame(x, samples_in)
  } else if (length(dim(x)) == 2) {
    new_container(x, samples_in)
  } else {
    raise_error(
      "`x` must be a SummarizedExperiment, SingleCellExperiment, ExpressionSet, DGEList, EList, ",
      "matrix or data frame; got class '", class(x)[1], "'."
    )
  }
  if (!is.null(samples_in) && !identical(samples_in, container$samples_in)) {
    raise_error(
      "`samples_in` must be \"columns\" for class '", class(x)[1], "'; got ",
      format_value(samples_in), "."
    )
  }
  container
}

read_summarized_experiment <- function(x, assay) {
  assay_names <- SummarizedExperiment::assayNames(x)
  if (is.null(assay_names)) assay_names <- character(length(SummarizedExperiment::assays(x)))
  index <- find_assay_index(assay, assay_names, "counts")
  assay_name <- assay_names[index]
  values <- SummarizedExperiment::assay(x, index)
  new_container(
    if (is.data.frame(values)) read_data_frame(values, "columns")$values else values,
    samples_in = "columns", sheet = SummarizedExperiment::colData(x),
    value_kind = if (identical(assay_name, "counts")) "counts",
    default_assay = if (is.null(assay) && length(assay_names) > 1) {
      if (nzchar(assay_name)) assay_name else index
    },
    samples_are_cells = inherits(x, "SingleCellExperiment")
  )
}

# An assay may have no name, so it is selected by index. The default is `default_name`, or else 1.
find_assay_index <- function(assay, assay_names, default_name) {
  if (!length(assay_names)) raise_error("`x` must have an assay; got none.")
  if (is.null(assay)) {
    return(match(default_name, assay_names, nomatch = 1))
  }
  index <- match(assay, if (is.numeric(assay)) seq_along(assay_names) else assay_names)
  if (length(index) != 1 || is.na(index)) {
    named_assays <- assay_names[nzchar(assay_names)]
    raise_error(
      "`assay` must be an index from 1 to ", length(assay_names),
      if (length(named_assays)) paste0(" or one of ", format_names(named_assays)),
      "; got ", format_value(assay), "."
    )
  }
  index
}

# As in edgeR::cpm(), `offset` overrides `lib.size * norm.factors`. An unnormalised list gets TMM.
read_dge_list <- function(x) {
  library_sizes <- convert_integer64(x$samples$lib.size) * x$samples$norm.factors
  offsets <- x[["offset"]]
  if (is.null(offsets)) {
    if (isTRUE(all.equal(library_sizes, unname(colSums(x$counts))))) library_sizes <- NULL
  } else {
    offsets <- if (is.null(dim(offsets))) t(offsets) else as.matrix(offsets)
    if (ncol(offsets) != ncol(x$counts) || !nrow(offsets) %in% c(1, nrow(x$counts))) {
      raise_error(
        "`x$offset` must have one value per sample, or the dimensions of `x$counts` (",
        toString(dim(x$counts)), "); got dimensions ", toString(dim(offsets)), "."
      )
    }
    library_sizes <- exp(colMeans(offsets))
    if (all(t(offsets) == offsets[1, ], na.rm = TRUE)) offsets <- NULL
  }
  invalid_sizes <- library_sizes[!is.finite(library_sizes) | library_sizes <= 0]
  if (length(invalid_sizes)) {
    raise_error(
      "The library sizes of `x`, exp(offset) or lib.size * norm.factors, must be finite and ",
      "positive; got ", invalid_sizes[1], "."
    )
  }
  new_container(
    x$counts, "columns", x$samples,
    value_kind = "counts", library_sizes = library_sizes, offsets = offsets,
    derived_columns = if (is.null(offsets)) get_derived_columns(x$samples)
  )
}

get_derived_columns <- function(sheet) {
  intersect(c("lib.size", "norm.factors", "sample.weights"), names(sheet))
}

read_data_frame <- function(x, samples_in) {
  columns <- flatten_table(x)
  is_numeric <- vapply(columns, is.numeric, TRUE)
  values <- matrix(
    as.double(unlist(columns[is_numeric], use.names = FALSE)), nrow(x), sum(is_numeric),
    dimnames = list(get_sample_ids(x), names(columns)[is_numeric])
  )
  if (is.null(samples_in) && any(vapply(x, inherits, TRUE, "Surv"))) samples_in <- "rows"
  new_container(values, samples_in, text_columns = columns[!is_numeric])
}
