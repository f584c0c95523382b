require_python_side()
fit <- estimate_quickly(counts, sheet$status)

test_that("set.seed() reproduces a run", {
  estimate_with_seed <- function(seed) {
    set.seed(seed)
    estimate_table(counts, sheet$status, seed = NULL)
  }
  expect_identical(estimate_with_seed(1), estimate_with_seed(1))
  expect_false(identical(estimate_with_seed(1), estimate_with_seed(2)))
})

test_that("errors and notes are classed conditions", {
  error <- expect_input_error(sample_size(fit, 0))
  expect_match(conditionMessage(error), "^tolerance must be")
  expect_error(estimate_quickly(counts, sheet$status, repeats = 2), "'repeats'")
  expect_error(estimate_quickly(counts, sheet$status, rng = 2), "called `seed`")
  expect_error(predict(fit, 200, 0.8), "must be named")
  expect_input_error(gaussian_population(auc = 2))
  note <- tryCatch(estimate_size(counts, sheet$status, n_repeats = 2), message = identity)
  expect_s3_class(note, "trainsize_note")
  expect_identical(note$code, "case_class_inferred")
})

test_that("a fit can be queried, printed, plotted and reported", {
  sizes <- sample_size(fit, c(0.02, 0.01))
  expect_identical(names(sizes)[1:4], c("tolerance", "n", "low", "high"))
  expect_equal(fit$limit$auc - predict(fit, sizes$n)$auc, c(0.02, 0.01), tolerance = 0.02)
  expect_true(is.na(sample_size(fit, target = 0.99999)$n))
  n <- sample_size(fit, doubling = 0.005)$n
  expect_equal(diff(predict(fit, c(n, 2 * n))$auc), 0.005, tolerance = 0.03)
  expect_equal(gain(fit, 2)$auc, diff(predict(fit, c(80, 160))$auc))
  expect_identical(as.data.frame(fit), fit$table)
  expect_output(print(summary(fit)), "Measured")
  expect_match(readLines(write_report(fit, tempfile())), "tumour from normal", all = FALSE)
  pdf(NULL)
  plot(fit, metric = "slope", kind = "tolerance")
  plot(fit)
  expect_true(par("xlog"))
  dev.off()
})

test_that("the formula and simulation give their published values", {
  expect_equal(formula_size(0.1, 1.6, 22000, variant = "2008")$n, 42)
  expect_equal(formula_grid(0.1, c(1, 2), 22000, variant = "2008")$n, c(83, 31))
  echoed <- formula_performance(60, 2, 22000, sd = 0.625)
  expect_identical(echoed$accuracy, formula_performance(60, 1.6, 22000)$accuracy)
  expect_identical(echoed$sd, 0.625)
  expect_equal(lowest_error(0.8, 10), 1 - 0.8970484, tolerance = 1e-6)
  population <- gaussian_population(n_features = 20, slope = 4)
  truth <- monte_carlo(population, 100, n_repeats = 3, n_jobs = 1)
  expect_equal(truth$limit$accuracy, 0.871, tolerance = 1e-3)
})

test_that("a saved result opens in a new process, which starts Python only for a query", {
  path <- tempfile()
  saveRDS(fit, path)
  output <- run_rscript(sprintf(
    "fit <- readRDS('%s'); print(fit); cat(reticulate::py_available(), sample_size(fit, 0.02)$n)",
    path
  ))
  expect_identical(tail(output, 1), paste(FALSE, sample_size(fit, 0.02)$n))
})

test_that("a pilot with no signal gives NA and a reason in every query", {
  set.seed(2)
  noise <- estimate_quickly(matrix(rnorm(60 * 90), 90), rep(0:1, 30))
  expect_true(all(is.na(noise$limit)))
  expect_true(all(is.na(gain(noise)$auc)))
  expect_match(gain(noise)$reason, "No signal")
  expect_match(noise$reason, "No signal")
  expect_equal(noise$next_step$n, 240)
  pdf(NULL)
  for (kind in c("performance", "tolerance")) expect_identical(plot(noise, kind = kind), noise)
  dev.off()
})

test_that("selected features are named, and no output overwrites an input", {
  expect_true(fit$features$feature[1] %in% paste0("g", 1:5))
  paths <- write_pilot_files()
  file_fit <- estimate_quickly(read_pilot(paths[1], paths[2], label = "status"))
  expect_error(write_report(file_fit, paths[1]), "overwrite")
  expect_error(save_result(file_fit, paths[2]), "overwrite")
})

test_that("an infinite slope arrives as Inf", {
  tumour <- sheet$status == "tumour"
  counts[1:3, tumour] <- 100 * counts[1:3, tumour]
  separable <- estimate_quickly(counts, sheet$status)
  expect_identical(separable$limit$slope, Inf)
  expect_identical(predict(separable, Inf)$slope_high, Inf)
  expect_identical(load_result(save_result(separable, tempfile()))$limit$slope, Inf)
})

test_that("the legend explains the band, at the requested confidence", {
  render_plot <- function(...) {
    path <- tempfile()
    pdf(path, compress = FALSE, useKerning = FALSE)
    plot(fit, ...)
    dev.off()
    iconv(readLines(path, warn = FALSE), "latin1", "ASCII", sub = "")
  }
  expect_match(render_plot(), "90% interval for the expected value", all = FALSE)
  expect_match(render_plot(confidence = 0.8), "80% interval for the expected value", all = FALSE)
})

test_that("progress is reported to the user's callback", {
  fractions <- NULL
  record_progress <- function(completed, total) fractions <<- c(fractions, completed / total)
  estimate_quickly(counts, sheet$status, progress = record_progress)
  expect_equal(range(fractions), c(0, 1))
})
