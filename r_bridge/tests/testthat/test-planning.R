require_python_side()
fit <- estimate_quickly(counts, sheet$status, sheet$age)

# The same fit, loaded and queried in Python.
ts <- reticulate::import("trainsize", convert = FALSE)
python_fit <- ts$load(save_result(fit, tempfile()))
to_r <- reticulate::py_to_r
get_column <- function(table, name) unlist(to_r(table$get(name)$tolist()))

test_that("a plan is Python's, by a goal, a total or a budget", {
  queries <- list(
    list(target = 0.9, cost = 200, failure_rate = 0.1, case_share = 0.3),
    list(total = 300), list(budget = 60000, case_cost = 300, control_cost = 100)
  )
  for (query in queries) {
    plan <- do.call(plan_study, c(list(fit), query))
    expected <- do.call(python_fit$plan, query)
    for (field in c("training", "validation", "recruit", "expected")) {
      expect_identical(plan[[field]], to_r(expected[[field]]))
    }
  }
  expect_lte(plan$cost, 60000)
  expect_output(print(plan), "alidation")
  none <- plan_study(fit, target = 0.99999)
  expect_true(is.na(none$training) && nzchar(none$reason))
  expect_input_error(plan_study(fit, budgte = 1), "Unknown option")
})

test_that("the further measures and their goals are Python's", {
  n <- c(100, 200)
  expect_identical(added_value(fit, n)$auc, get_column(python_fit$added_value(n), "auc"))
  expect_equal(covariates_alone(fit, n)$auc + added_value(fit, n)$auc, predict(fit, n)$auc)
  expect_identical(
    expected_calibration(fit, n)$brier, get_column(python_fit$calibration(n), "brier")
  )
  expect_identical(
    expected_sensitivity(fit, n, 0.9)$sensitivity,
    get_column(python_fit$sensitivity(n, 0.9), "sensitivity")
  )
  rare_case_auc <- predict(fit, n, case_share = 0.2)$auc
  expect_identical(rare_case_auc, get_column(python_fit$performance(n, case_share = 0.2), "auc"))
  expect_true(all(rare_case_auc < predict(fit, n)$auc))
  goals <- list(
    list(added_value = added_value(fit, 150)$auc),
    list(target = expected_sensitivity(fit, 150, 0.9)$sensitivity, specificity = 0.9)
  )
  pdf(NULL)
  for (goal in goals) {
    expect_equal(do.call(sample_size, c(list(fit), goal))$n, 150, tolerance = 0.02)
    expect_identical(do.call(plot, c(list(fit), goal)), fit)
  }
  dev.off()
  size <- sample_size(fit, 0.01, case_share = 0.2)
  expect_equal(c(size$n_normal, size$n_tumour), c(0.8, 0.2) * size$n, tolerance = 0.02)
})

test_that("a validation set is sized for each outcome", {
  size <- validation_size(auc = 0.75, prevalence = 0.3)
  expect_equal(size$by_criterion[["oe"]], 900)
  expect_equal(size$n, max(size$by_criterion))
  auc_only <- validation_size(0.75, 0.3, slope_width = NULL, oe_width = NULL)
  expect_equal(auc_only$n, size$by_criterion[["auc"]])
  expect_identical(
    validation_size(concordance = 0.7, event_share = 0.4)$n,
    to_r(ts$validation_size(concordance = 0.7, event_share = 0.4)$n)
  )
})

test_that("a published AUC and a fold change are planned, plotted and reported", {
  published <- from_reported(auc = 0.78, n = 90, prevalence = 0.4)
  expected <- ts$from_reported(auc = 0.78, n = 90, prevalence = 0.4)
  expect_identical(predict(published, 360)$auc, get_column(expected$performance(360), "auc"))
  expect_output(print(summary(published)), "0.78")
  pdf(NULL)
  expect_identical(plot(published), published)
  dev.off()

  size <- formula_size(0.1, fold_change = 2, n_features = 22000, sd = 0.625)
  expect_identical(size$n, formula_size(0.1, 1.6, 22000)$n)
  expect_equal(plan_study(size, cost = 100)$training, size$n)
  expect_match(readLines(write_report(size, tempfile(), cost = 100)), "0.625", all = FALSE)
  expect_match(readLines(save_figure(size, tempfile(fileext = ".svg"))), "<svg", all = FALSE)
})

test_that("the outputs accept the plan's options", {
  cost <- format(plan_study(fit, total = 300, cost = 123)$cost, big.mark = ",")
  page <- readLines(write_report(fit, tempfile(), total = 300, cost = 123))
  expect_match(page, cost, all = FALSE)
  expect_output(print(summary(fit, total = 300, cost = 123)), cost)
  figure <- save_figure(fit, tempfile(fileext = ".pdf"), total = 300)
  expect_identical(readBin(figure, "raw", 4), charToRaw("%PDF"))
})
