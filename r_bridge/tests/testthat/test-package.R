test_that("the citation gives this version and the paper", {
  entries <- citation("trainsize")
  expect_match(entries[[1]]$note, as.character(packageVersion("trainsize")), fixed = TRUE)
  expect_identical(entries[[2]]$doi, "10.1214/15-AOAS825")
})

test_that("the vignettes are installed", {
  for (name in c("bioconductor", "no_pilot")) {
    found <- vignette(name, package = "trainsize")
    expect_match(readLines(file.path(found$Dir, "doc", found$PDF)), "#&gt;", all = FALSE)
  }
})

test_that("a missing Python side is an error that names the installer", {
  output <- run_rscript("lowest_error(1)", env = "RETICULATE_PYTHON=/no/such/python")
  expect_match(output, "install_python_side", all = FALSE)
  expect_error(install_python_side("trainsize"), "clone")
})

# Returns the packages that choose_python() requires of a mock reticulate that has not started.
capture_requirements <- function(source_clone, variable = "managed", existing_packages = "numpy") {
  requested <- list()
  mocks <- list2env(parent = asNamespace("trainsize"), list(
    source_clone = source_clone, get_running_python = function() NULL,
    Sys.getenv = function(name) variable,
    py_require = function(packages = NULL, python_version = NULL) {
      requested$packages <<- c(requested$packages, packages)
      requested$python <<- c(requested$python, python_version)
      list(packages = existing_packages)
    }
  ))
  function_names <- c(
    "choose_python", "is_already_required", "require_source_clone", "require_python_version"
  )
  for (name in function_names) {
    mocks[[name]] <- `environment<-`(get(name, asNamespace("trainsize")), mocks)
  }
  mocks$choose_python()
  testthat::expect_identical(requested$python, "3.14")
  requested$packages
}

test_that("a managed Python requires the clone or the user's source, and never the bare name", {
  clone <- tempfile("my clone")
  dir.create(file.path(clone, "python", "trainsize"), recursive = TRUE)
  file.create(file.path(clone, "pyproject.toml"))
  expect_match(capture_requirements(clone), "^trainsize @ file:///[^/].*/my%20clone[0-9a-f]+$")
  dir.create(file.path(clone, ".git"))
  expect_match(capture_requirements(clone), "trainsize @ git+file:///", fixed = TRUE)
  expect_null(capture_requirements(clone, existing_packages = "git+https://example.org/trainsize"))
  expect_null(capture_requirements(NULL, variable = "", existing_packages = clone))
  expect_error(capture_requirements(NULL), "py_require", class = "trainsize_setup_error")
})

test_that("the help pages document every option of the Python functions", {
  require_python_side()
  pages <- vapply(tools::Rd_db("trainsize"), function(page) paste(page, collapse = ""), "")
  calls <- reticulate::import("trainsize.options", convert = FALSE)$CALLS
  list_options <- function(name) reticulate::import_builtins()$list(calls$get(name))
  functions <- list(
    estimate_size = c("estimate", "Pilot"), read_pilot = "read_pilot",
    from_reported = "from_reported", plan_study = "validation_size",
    monte_carlo = c("monte_carlo", "GaussianPopulation", "CountPopulation"),
    formula_size = c("formula", "formula_performance", "lowest_error", "tolerance_reached")
  )
  for (topic in names(functions)) {
    options <- unlist(lapply(functions[[topic]], list_options))
    words <- strsplit(pages[[paste0(topic, ".Rd")]], "\\W+")[[1]]
    expect_gt(length(options), 0)
    expect_identical(setdiff(sub("^rng$", "seed", options), words), character())
  }
})
