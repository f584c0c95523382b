# Find, install and start the Python side.

package_state <- new.env()

python_version <- "3.14"

is_clone <- function(directory) {
  file.exists(file.path(directory, "pyproject.toml")) &
    dir.exists(file.path(directory, "python", "trainsize"))
}

# Evaluated at installation, in the package's source directory. It is NULL for a tarball.
source_clone <- if (is_clone("..")) normalizePath("..", winslash = "/")

get_interpreter_path <- function(directory) {
  file.path(directory, if (.Platform$OS.type == "windows") "Scripts/python.exe" else "bin/python")
}

get_environment_directory <- function() file.path(tools::R_user_dir("trainsize", "data"), "python")

raise_setup_error <- function(...) raise_error(..., class = "trainsize_setup_error")

raise_startup_error <- function(...) {
  raise_setup_error(
    ..., " Run trainsize::install_python_side(\"<a clone or git URL of trainsize>\") and ",
    "restart R. If RETICULATE_PYTHON is set, unset it or install the clone there with pip."
  )
}

get_running_python <- function() if (reticulate::py_available()) reticulate::py_config()

py_require <- function(...) reticulate::py_require(...)

is_already_required <- function() {
  required <- as.character(py_require()$packages)
  any(grepl("trainsize", required) | is_clone(required))
}

# The name is not on PyPI, where it could resolve to a third party's package, so it needs a URL.
require_source_clone <- function() {
  if (!isTRUE(is_clone(source_clone))) {
    raise_setup_error(
      "reticulate manages this Python, and does not know where trainsize is. First run ",
      "reticulate::py_require(\"trainsize @ git+file:///<path of a clone>\")."
    )
  }
  path <- utils::URLencode(sub("^/", "", source_clone))
  # A commit tells reticulate's cache when to reinstall the package; a directory cannot.
  scheme <- if (file.exists(file.path(source_clone, ".git"))) "git+file" else "file"
  py_require(paste0("trainsize @ ", scheme, ":///", path))
}

# By default reticulate installs an older Python.
require_python_version <- function() {
  if (is.null(get_running_python())) py_require(python_version = python_version)
}

# The user's choice takes precedence over the environment that install_python_side() made.
choose_python <- function() {
  if (is_already_required()) {
    require_python_version()
    return()
  }
  running_python <- get_running_python()
  requested_python <- Sys.getenv("RETICULATE_PYTHON")
  is_running <- !is.null(running_python)
  is_managed <- if (is_running) isTRUE(running_python$ephemeral) else requested_python == "managed"
  if (is_managed) {
    require_source_clone()
    require_python_version()
  } else if (!is_running) {
    default_python <- get_interpreter_path(get_environment_directory())
    python <- if (nzchar(requested_python)) requested_python else default_python
    if (!file.exists(python) && !nzchar(Sys.which(python))) {
      raise_startup_error("There is no Python at ", python, ".")
    }
    if (!nzchar(requested_python)) reticulate::use_python(python, required = TRUE)
  }
}

# Returns the module trainsize.bridge. Python starts at the first call.
load_bridge <- function() {
  if (!is.null(package_state$bridge)) {
    return(package_state$bridge)
  }
  module <- tryCatch(
    {
      choose_python()
      reticulate::import("trainsize.bridge")
    },
    error = function(error) {
      if (inherits(error, "trainsize_error")) stop(error)
      location <- if (!is.null(get_running_python())) paste(" from", get_running_python()$python)
      cause <- strsplit(conditionMessage(error), "\n")[[1]][1]
      raise_startup_error("trainsize could not be loaded", location, " (", cause, ").")
    }
  )
  r_version <- as.character(utils::packageVersion("trainsize"))
  if (module$VERSION != r_version) {
    raise_startup_error(
      "The Python package must have the R package's version, ", r_version, "; got ",
      module$VERSION, "."
    )
  }
  # Older reticulates never shut Python down, which leaks joblib's temporary directories.
  run_exit_handlers <- reticulate::import("atexit")$`_run_exitfuncs`
  finalize <- function(environment) try(run_exit_handlers(), silent = TRUE)
  reg.finalizer(package_state, finalize, onexit = TRUE)
  package_state$bridge <- module
}

#' Set up the Python side
#'
#' `install_python_side()` installs the Python package into a dedicated environment, under
#' [tools::R_user_dir()]. `python_side_ready()` says whether the Python side loads.
#'
#' The first of these that applies is used:
#'
#' 1. A Python that reticulate has already started.
#' 2. The interpreter named by `RETICULATE_PYTHON`.
#' 3. An environment that reticulate manages, if `RETICULATE_PYTHON` is `managed` or
#'    you gave `reticulate::py_require()` the git URL of trainsize. By default it gets the clone
#'    from which this package was installed.
#' 4. The environment that `install_python_side()` made.
#'
#' trainsize is not on PyPI, so never ask pip or `py_require()` for it by name alone.
#'
#' @param source The directory of a clone of trainsize, or its git URL. By default, the clone from
#'   which this package was installed.
#' @param python Python 3.14, to build the environment from.
#' @return The environment's interpreter, invisibly; or `TRUE` or `FALSE`.
#' @examples
#' python_side_ready()
#' if (interactive()) install_python_side()
#' @export
install_python_side <- function(source = NULL,
                                python = Sys.which(c("python3.14", "python3", "python"))) {
  requirement <- make_pip_requirement(c(source, source_clone, "")[1])
  run_command <- function(command, ...) {
    arguments <- shQuote(c(...))
    if (is.na(command) || system2(command, arguments, env = make_library_variable(command)) != 0) {
      raise_setup_error(
        "Installation failed (see above). It needs Python ", python_version, ", with venv."
      )
    }
  }
  directory <- get_environment_directory()
  run_command(python[nzchar(python)][1], "-m", "venv", "--clear", directory)
  interpreter <- get_interpreter_path(directory)
  run_command(interpreter, "-m", "pip", "install", "--quiet", "--upgrade", requirement)
  invisible(interpreter)
}

#' @rdname install_python_side
#' @export
python_side_ready <- function() {
  tryCatch(
    !is.null(suspendInterrupts(load_bridge())),
    trainsize_setup_error = function(error) FALSE
  )
}

make_pip_requirement <- function(source) {
  if (is_clone(source)) {
    return(normalizePath(source))
  }
  if (!grepl("^(git\\+)?(https?|ssh|file)://|^git@", source)) {
    raise_error(
      "`source` must be a clone of trainsize (the directory with pyproject.toml) or a git URL; ",
      "got ", format_value(source), "."
    )
  }
  url <- sub("^git@([^:]+):", "ssh://git@\\1/", sub("^git\\+", "", source))
  paste0("git+", url)
}

# R puts the system's libraries first, where another Python's libpython may shadow this one's.
make_library_variable <- function(python) {
  if (Sys.info()[["sysname"]] != "Linux") {
    return(character())
  }
  code <- "import sys; print(sys.base_prefix + '/lib')"
  directory <- system2(python, c("-c", shQuote(code)), stdout = TRUE)
  paste0("LD_LIBRARY_PATH=", shQuote(paste0(directory, ":", Sys.getenv("LD_LIBRARY_PATH"))))
}
