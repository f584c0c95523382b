# version_1.rds is a fit saved by release 0.1.0. version_2.rds holds an object of each class saved
# by release 0.2.0, with the answers that it gave in that release.
require_python_side()
saved <- readRDS(test_path("version_2.rds"))

# The wording of reasons and notes may change between releases, and the numbers may not.
get_numbers <- function(answer) {
  numbers <- rapply(unclass(answer), identity, c("numeric", "integer"), how = "unlist")
  numbers[order(as.character(names(numbers)))]
}

expect_opens <- function(fit) {
  testthat::expect_output(print(summary(fit)), "Measured")
  page <- readLines(write_report(fit, tempfile(fileext = ".html")))
  testthat::expect_match(page, "<svg", all = FALSE)
  reloaded <- load_result(save_result(fit, tempfile()))
  testthat::expect_identical(reloaded$table, fit$table)
  testthat::expect_equal(reloaded$limit, fit$limit)
  reloaded
}

test_that("a fit of version 1 opens, with the same answers", {
  fit <- readRDS(test_path("version_1.rds"))
  expect_equal(unlist(sample_size(fit, 0.02)[2:4]), c(n = 82, low = 57, high = 150))
  expect_equal(sample_size(fit, 0.02, assurance = 0.8)$n, 98)
  expect_equal(predict(fit, 200)$auc, 0.9877797, tolerance = 1e-6)
  expect_plots(fit)
  expect_identical(expect_opens(fit)$adequacy, fit$adequacy)
})

for (name in names(saved$fits)) {
  test_that(paste("a fit of version 2 opens, with the same answers:", name), {
    fit <- saved$fits[[name]]
    answers <- list(
      sample_size = sample_size(fit, 0.02),
      assured_size = if (identical(fit$method, "disjoint")) sample_size(fit, 0.02, assurance = 0.8),
      predict = predict(fit, c(100, 200)), gain = gain(fit),
      plan = plan_study(fit, total = 400, cost = 100)
    )
    expected <- saved$fit_answers[[name]]
    expect_identical(lapply(answers, names), lapply(expected, names))
    if (name == "comparison") {
      # 0.2.0 wrongly gave Inf for this bound of the method "learning_curve".
      expect_true(all(is.finite(answers$predict$slope_high)))
      answers$predict$slope_high[3:4] <- Inf
    }
    expect_equal(get_numbers(answers), get_numbers(expected))
    fields <- c("method", "learner", "outcome", "pilot_size", "features", "adequacy", "next_step")
    expect_plots(fit)
    expect_equal(expect_opens(fit)[fields], fit[fields])
  })
}

test_that("a pilot and a population of version 2 give the same results", {
  expect_output(print(saved$pilot), "40 normal, 40 tumour")
  expect_equal(estimate_table(saved$pilot), saved$pilot_table)
  pilot <- draw_pilot(saved$population, 30, seed = 1)
  expect_equal(pilot[c("x", "y")], saved$population_pilot[c("x", "y")])
})

test_that("a formula size, a plan and a validation size of version 2 are reproduced", {
  expect_equal(formula_size(0.1, 2, 22000, sd = 0.625), saved$formula_size)
  plan <- plan_study(saved$formula_size, cost = 100)
  expect_equal(get_numbers(plan), get_numbers(saved$formula_plan))
  expect_output(print(saved$formula_plan), "47")
  expect_equal(get_numbers(validation_size(0.8, 0.3)), get_numbers(saved$validation_size))
})
