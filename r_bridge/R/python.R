# The only calls of trainsize.bridge. Its docstring gives the records that cross.

# `...` are exactly the keys of the entry point. NULL crosses as None.
call_python <- function(.entry_point, ...) {
  arguments <- list(...)
  # R handles an interrupt with a long jump, which corrupts Python's stack if Python is running.
  suspendInterrupts({
    response <- load_bridge()$call(.entry_point, arguments)
    is_interrupted <- consume_interrupt() || identical(response$status, "interrupt")
  })
  if (is_interrupted) {
    signalCondition(structure(list(), class = c("interrupt", "condition")))
    invokeRestart("abort")
  }
  require_keys(response, c("status", "value"))
  if (response$status != "ok") {
    raise_error(response$value, class = paste0("trainsize_", response$status))
  }
  response$value
}

# `$` returns NULL for a missing key, which would pass for a value that is not estimable.
require_keys <- function(record, expected_keys) {
  if (!setequal(names(record), expected_keys)) {
    raise_error(
      "A record from Python must have the keys ", format_names(expected_keys), "; got ",
      format_names(names(record)), ". Install the R and Python packages from the same clone.",
      class = "trainsize_python_error"
    )
  }
  invisible(record)
}

# Converts the user's options to a Python dict. NULL means "not set", unless `keep_null`.
pack_options <- function(options, keep_null = FALSE) {
  if (!keep_null) options <- drop_nulls(options)
  option_names <- if (is.null(names(options))) character(length(options)) else names(options)
  if (!all(nzchar(option_names))) {
    unnamed_value <- options[!nzchar(option_names)][[1]]
    raise_error("Each option in `...` must be named; got ", format_value(unnamed_value), ".")
  }
  # A dict would silently keep only the last value of a name.
  repeated_name <- option_names[anyDuplicated(option_names)]
  if (length(repeated_name)) {
    remedy <- if (repeated_name == "rng") " In R it is called `seed`."
    raise_error("`", repeated_name, "` must be set once; got two values.", remedy)
  }
  stats::setNames(Map(pack_option, options, option_names), option_names)
}

# reticulate converts NA to True, "NA" or -2147483648, and an integer64 to a number near 0.
pack_option <- function(value, name) {
  if (is.list(value) && !is.object(value)) {
    return(lapply(value, pack_option, name))
  }
  value <- if (is.factor(value)) as.character(value) else convert_integer64(value)
  if (is.atomic(value) && anyNA(value)) {
    raise_error("`", name, "` must not contain NA; got ", format_value(value), ".")
  }
  value
}

# Returns whether an interrupt was pending while interrupts were suspended, and clears it.
consume_interrupt <- function() {
  tryCatch(
    {
      allowInterrupts(Sys.sleep(0))
      FALSE
    },
    interrupt = function(condition) TRUE
  )
}

# Python calls the result on R's main thread, and stops if it returns TRUE.
make_progress_callback <- function(progress) {
  if (!is.function(progress) && !isTRUE(progress) && !isFALSE(progress)) {
    raise_error("`progress` must be TRUE, FALSE or a function; got ", format_value(progress), ".")
  }
  show_progress <- if (isTRUE(progress)) make_progress_bar() else progress
  function(completed_count, total_count) {
    if (is.function(show_progress)) show_progress(completed_count, total_count)
    consume_interrupt()
  }
}

make_progress_bar <- function() {
  bar <- NULL
  function(completed_count, total_count) {
    if (completed_count == 0) {
      bar <<- utils::txtProgressBar(max = total_count, style = 3, file = stderr())
    }
    utils::setTxtProgressBar(bar, completed_count)
    if (completed_count == total_count) close(bar)
  }
}

# The default seed comes from R's generator, so that set.seed() reproduces the run.
resolve_seed <- function(seed) {
  if (is.null(seed)) sample.int(.Machine$integer.max, 1) else pack_option(seed, "seed")
}
