require_python_side()
skip_on_os("windows")

test_that("progress is shown, an interrupt returns to R, and no process is left", {
  output <- run_with_signals(
    "fit <- estimate_size(pilot, n_repeats = 2, n_jobs = 1, progress = TRUE);",
    "signal_when('len(list_workers()) == 2', tools::SIGINT);",
    "tryCatch(estimate_slowly(2), interrupt = function(e) cat('back', fill = TRUE));",
    "cat(formula_size(0.1, 1.6, 22000)$n, length(list_workers()), fill = TRUE)"
  )
  expect_match(output, "100%", all = FALSE)
  expect_identical(tail(output, 2), c("back", "47 0"))
})

test_that("R survives an interrupt at any moment, and then handles SIGINT itself", {
  output <- run_with_signals(
    "set.seed(1);",
    "is_interrupted <- function(code) tryCatch({code; FALSE}, interrupt = function(e) TRUE);",
    "interrupted <- replicate(40, is_interrupted({",
    "  suspendInterrupts(signal_when('True', tools::SIGINT, delay = runif(1, 0.01, 0.3)));",
    "  estimate_slowly(1)",
    "}));",
    "by_r <- is_interrupted({",
    "  tools::pskill(Sys.getpid(), tools::SIGINT); for (i in 1:1e7) sqrt(i)",
    "});",
    "cat(sum(interrupted), by_r, formula_size(0.1, 1.6, 22000)$n, fill = TRUE)"
  )
  expect_identical(tail(output, 1), "40 TRUE 47")
})

test_that("a Python thread that prints does not abort R", {
  output <- run_with_signals(
    "interrupts <- reticulate::import('trainsize.bridge.interrupts');",
    "entry_point <- reticulate::py_eval('lambda key: print_from_thread()');",
    "invisible(interrupts$call_interruptibly(entry_point, list(key = 1)))"
  )
  expect_identical(tail(output, 1), "from a thread")
  expect_null(attr(output, "status"))
})

test_that("a killed worker is an input error", {
  output <- run_with_signals(
    "signal_when('len(list_workers()) == 2', tools::SIGKILL, 'list_workers()[0]');",
    "print_message <- function(error) writeLines(conditionMessage(error));",
    "tryCatch(estimate_slowly(2), trainsize_input_error = print_message)"
  )
  expect_match(tail(output, 1), "^A worker process was killed")
})

test_that("workers exit, and close the pipe, when R is killed", {
  output <- run_with_signals(
    "signal_when('len(list_workers()) == 2', tools::SIGKILL); estimate_slowly(2)"
  )
  # run_rscript() has returned, so every process that held the pipe has closed it.
  expect_match(output, "^workers \\[[0-9]+, [0-9]+\\]", all = FALSE)
  expect_false(is.null(attr(output, "status")))
})
