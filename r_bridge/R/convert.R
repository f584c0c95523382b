# Data cross as raw bytes and lists, because reticulate corrupts NA, factors and dimnames.

drop_nulls <- function(items) Filter(Negate(is.null), items)

# bit64 stores an integer in the bits of a double, so base R reads it as a number near 0.
load_bit64_methods <- function(values) {
  if (inherits(values, "integer64") && !requireNamespace("bit64", quietly = TRUE)) {
    raise_error("Values of class 'integer64' need the package bit64, which is not installed.")
  }
}

# Returns doubles, or text if a double would round a value: distinct ids must stay distinct.
convert_integer64 <- function(values) {
  if (!inherits(values, "integer64")) {
    return(values)
  }
  load_bit64_methods(values)
  doubles <- suppressWarnings(as.double(values))
  if (all(abs(doubles) < 2^53, na.rm = TRUE)) doubles else as.character(values)
}

# Returns a list of scalars, with NULL for NA.
pack_vector <- function(values) {
  if (is.null(values)) {
    return(NULL)
  }
  values <- convert_integer64(values)
  values <- if (is.numeric(values)) as.vector(values) else enc2utf8(as.character(values))
  elements <- as.list(unname(values))
  elements[is.na(values)] <- list(NULL)
  elements
}

unpack_vector <- function(elements) {
  unlist(lapply(elements, function(element) if (is.null(element)) NA else element))
}

pack_table <- function(columns, ids = NULL) {
  list(
    column_names = pack_vector(as.character(names(columns))),
    columns = unname(lapply(columns, pack_vector)),
    is_factor = unname(lapply(columns, is.factor)), ids = pack_vector(ids)
  )
}

unpack_table <- function(columns) data.frame(lapply(columns, unpack_vector), check.names = FALSE)

# Python reads a block at a time, so that R never copies the whole matrix.
pack_matrix <- function(x, keep_sparse = FALSE) {
  load_bit64_methods(x)
  get_columns <- function(first, last) as.matrix(x[, first:last, drop = FALSE])
  value_mode <- if (ncol(x)) mode(get_columns(1, 1)) else "numeric"
  if (!value_mode %in% c("numeric", "logical")) {
    raise_error("The values of `x` must be numeric; got mode '", value_mode, "'.")
  }
  is_sparse <- keep_sparse && inherits(x, "sparseMatrix")
  list(
    shape = dim(x), row_names = pack_names(rownames(x)), column_names = pack_names(colnames(x)),
    read_columns = if (!is_sparse) function(first, last) pack_doubles(get_columns(first, last)),
    csc_readers = if (is_sparse) make_csc_readers(x)
  )
}

pack_names <- function(names) if (!is.null(names)) as.list(enc2utf8(paste(names)))

pack_doubles <- function(values) writeBin(as.double(values), raw())

make_csc_readers <- function(x) {
  x <- Reduce(methods::as, c("CsparseMatrix", "generalMatrix", "dMatrix"), x)
  make_reader <- function(values) function(first, last) pack_doubles(values[first:last])
  list(data = make_reader(x@x), indices = make_reader(x@i), indptr = make_reader(x@p))
}

unpack_matrix <- function(packed) {
  require_keys(packed, c("values", "row_names", "column_names"))
  axis_names <- list(unlist(packed$row_names), unlist(packed$column_names))
  values <- readBin(packed$values, "double", prod(lengths(axis_names)))
  dim(values) <- lengths(axis_names)
  dimnames(values) <- axis_names
  values
}

# Returns NULL where there are no ids. Automatic row names of a data frame are only row numbers.
get_sample_ids <- function(values) {
  if (is.data.frame(values)) {
    if (.row_names_info(values) > 0) rownames(values)
  } else if (is.matrix(values)) {
    rownames(values)
  } else if (!is.list(values)) {
    names(values)
  }
}

# Returns a named list of atomic vectors. A nested table or matrix becomes `name.subname` columns.
flatten_table <- function(table) {
  columns <- Map(flatten_column, as.list(table), as.character(names(table)), USE.NAMES = FALSE)
  c(list(), unlist(columns, recursive = FALSE))
}

flatten_column <- function(column, name) {
  # A Surv is an outcome, so it is neither a feature nor a confounder.
  if (inherits(column, "Surv")) {
    return(list())
  }
  load_bit64_methods(column)
  if (length(dim(column)) == 2) {
    indices <- seq_len(ncol(column))
    subcolumns <- lapply(indices, function(index) column[, index, drop = TRUE])
    suffixes <- if (is.null(colnames(column))) indices else colnames(column)
    names(subcolumns) <- if (ncol(column) == 1) name else sprintf("%s.%s", name, suffixes)
    return(flatten_table(subcolumns))
  }
  if (inherits(column, "Rle")) column <- S4Vectors::decode(column)
  if (inherits(column, "POSIXlt")) column <- as.POSIXct(column)
  if (!is.atomic(column)) column <- simplify_list_column(column)
  if (!is.null(column)) stats::setNames(list(convert_integer64(column)), name)
}

# Returns one value per sample, or NULL if the elements are not vectors.
simplify_list_column <- function(column) {
  if (!is.list(column) && !inherits(column, "List")) {
    return(NULL)
  }
  elements <- lapply(as.list(column), function(element) if (length(element)) element else NA)
  if (!all(vapply(elements, is.atomic, TRUE))) {
    return(NULL)
  }
  elements <- lapply(elements, function(element) {
    element <- convert_integer64(element)
    if (length(element) > 1 || is.object(element)) toString(element) else element
  })
  unlist(elements, use.names = FALSE)
}
