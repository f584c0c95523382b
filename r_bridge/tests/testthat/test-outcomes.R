require_python_side()
require_packages("SummarizedExperiment", "Biobase", "survival")

set.seed(3)
risk <- as.vector(scale(colMeans(log1p(counts[1:5, ]))))
death <- round(rexp(80, exp(1.5 * risk) / 30), 1)
clinical <- data.frame(
  sheet[c("age", "stage")],
  months = pmin(death, 60), vital = ifelse(death < 60, "1:DECEASED", "0:LIVING"),
  score = round(risk + rnorm(80, sd = 0.5), 3),
  subtype = cut(risk + rnorm(80, sd = 0.3), c(-Inf, -0.5, 0.5, Inf), c("low", "mid", "high"))
)
follow_up <- survival::Surv(clinical$months, death < 60)

make_containers <- function(counts, samples) {
  list(
    SummarizedExperiment::SummarizedExperiment(list(counts = counts), colData = samples),
    Biobase::ExpressionSet(counts, Biobase::AnnotatedDataFrame(samples)),
    cbind(as.data.frame(t(counts)), samples)
  )
}

test_that("survival gives Python's numbers from columns, values and Surv objects", {
  columns <- "--time months --event vital"
  expected <- estimate_in_shell("--covariate age", outcome = columns, samples = clinical)
  expect_shell_table <- function(...) expect_identical(estimate_table(...), expected$table)
  with_surv <- clinical["age"]
  with_surv$os <- follow_up
  for (x in make_containers(counts, clinical[c("age", "months", "vital")])) {
    expect_shell_table(x, time = "months", event = "vital", covariates = "age")
  }
  for (x in make_containers(counts, with_surv)) expect_shell_table(x, "os", "age")
  expect_shell_table(counts, follow_up, clinical$age)
  named <- lapply(clinical[c("months", "vital")], setNames, rownames(clinical))
  expect_shell_table(
    t(counts),
    time = rev(named$months), event = named$vital, covariates = clinical$age
  )

  size <- sample_size(expected, target = 0.75)
  expect_identical(size$metric, "concordance")
  expect_equal(size$events, round(size$n * mean(death < 60)))
  expect_output(print(expected), "concordance")
  expect_plots(expected)
})

test_that("invalid follow-up is an input error, as in Python", {
  expect_outcome_error <- function(message, ...) expect_input_error(estimate_quickly(...), message)
  se <- make_containers(counts, data.frame(clinical, censored = as.integer(death >= 60)))[[1]]
  expect_outcome_error("either could mean", se, time = "months", event = "censored")
  expect_outcome_error("unclear which", counts, time = clinical$months, event = 1 + (death < 60))
  expect_outcome_error("gives away", se, follow_up, "months")
  expect_outcome_error("needs both", se, time = "months")
  expect_outcome_error("too many to be classes", se, "months")
  expect_outcome_error("type 'right'", counts, survival::Surv(death, death + 1, death < 60))
  expect_outcome_error("type 'right'", counts, survival::Surv(death, clinical$subtype))
})

test_that("continuous and multiclass outcomes give Python's numbers", {
  for (outcome in c("continuous", "multiclass")) {
    label <- c(continuous = "score", multiclass = "subtype")[[outcome]]
    options <- c("--label", label, "--outcome", outcome)
    expected <- estimate_in_shell(outcome = options, samples = clinical)
    for (x in make_containers(counts, clinical[label])) {
      expect_identical(estimate_table(x, label, outcome = outcome), expected$table)
    }
    fit <- estimate_quickly(counts, clinical[[label]], outcome = outcome)
    expect_identical(predict(fit, 200), predict(expected, 200))
    expect_plots(fit)
    expect_plots(fit, metric = c(continuous = "r2", multiclass = "accuracy")[[outcome]])
  }
})

test_that("a pilot of each outcome is read, printed and analysed", {
  paths <- write_pilot_files(clinical)
  read_files <- function(...) read_pilot(paths[1], paths[2], ...)
  pilot <- read_files(time = "months", event = "vital")
  expect_equal(pilot$y, data.frame(time = clinical$months, event = as.numeric(death < 60)))
  expect_output(print(pilot), paste(sum(death < 60), "events"))
  expect_identical(estimate_table(pilot), estimate_table(counts, follow_up))
  expect_error(estimate_quickly(pilot, positive = 0), "`positive` does not apply")

  pilot <- read_files(label = "score", outcome = "continuous")
  expect_identical(pilot$y, clinical$score)
  expect_identical(estimate_quickly(pilot)$outcome, "continuous")

  pilot <- read_files(label = "subtype", outcome = "multiclass")
  expect_identical(as.character(pilot$y), as.character(clinical$subtype))
  expect_identical(estimate_quickly(pilot)$outcome, "multiclass")
})

test_that("learners are chosen by name, and compared", {
  ridge <- estimate_quickly(counts, sheet$status, learner = "ridge")
  expect_identical(ridge$learner, "ridge")
  both <- estimate_quickly(counts, sheet$status, learner = c("lasso", "ridge"))
  expect_identical(sample_size(both, 0.02)$learner, c("lasso", "ridge"))
  expect_identical(unlist(predict(both, 200)[2, -1]), unlist(predict(ridge, 200)))
  expect_false(identical(predict(both, 200)$auc[1], predict(ridge, 200)$auc))
  expect_named(plan_study(both, total = 300), c("lasso", "ridge"))
  expect_plots(both)
})

test_that("each outcome has a population, with its pilots and its true curve", {
  prognosis <- gaussian_population(outcome = "survival", n_features = 20, concordance = 0.75)
  expect_named(draw_pilot(prognosis, 60, seed = 1)$y, c("time", "event"))
  truth <- monte_carlo(prognosis, c(60, 120), n_repeats = 3, n_jobs = 1, seed = 1)
  expect_equal(truth$limit$concordance, 0.75, tolerance = 0.01)
  expect_plots(truth)
  continuous <- gaussian_population(outcome = "continuous", n_features = 20, r2 = 0.6)
  expect_identical(estimate_quickly(draw_pilot(continuous, 60, seed = 1))$outcome, "continuous")
  multiclass <- gaussian_population(outcome = "multiclass", class_shares = c(0.4, 0.3, 0.3))
  expect_identical(nlevels(draw_pilot(multiclass, 60, seed = 1)$y), 3L)
})

test_that("raw counts are drawn with genes in rows, as the population's pilot has them", {
  population <- count_population(n_features = 50)
  drawn <- draw_counts(population, 40, seed = 1)
  expect_identical(dim(drawn$counts), c(50L, 40L))
  expect_equal(
    make_pilot(drawn$counts, drawn$y)$x, draw_pilot(population, 40, seed = 1)$x,
    ignore_attr = TRUE
  )
})
