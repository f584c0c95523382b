require_python_side()
require_packages("SummarizedExperiment", "Biobase", "survival")

clinical <- data.frame(sheet[c("status", "age", "stage")], sex = rep(c("M", "M", "F", "F"), 20))
get_covariate_matrix <- function(x, formula, label = "status") {
  unname(as.matrix(make_pilot(x, label, covariates = formula)$covariates))
}
get_model_matrix <- function(formula, samples) {
  unname(model.matrix(formula, samples)[, -1, drop = FALSE])
}

test_that("a sum of columns is the same as their names", {
  se <- make_experiment(clinical)
  named <- make_pilot(se, "status", covariates = c("age", "stage"))
  expect_identical(make_pilot(se, "status", covariates = ~ age + stage), named)
  expect_length(make_pilot(se, "status", covariates = ~1)$covariates, 0)
  paths <- write_pilot_files(clinical)
  read_files <- function(terms) read_pilot(paths[1], paths[2], "status", covariates = terms)
  expect_identical(read_files(~ age + sex), read_files(c("age", "sex")))
  expect_error(read_files(~ log(age)), "sum of columns")
})

test_that("factors, interactions and transformations give R's model matrix from each container", {
  degree <- 2
  formula <- ~ poly(age, degree) + stage + I(sex == "M") * log(age)
  frame <- data.frame(t(counts), clinical)
  eset <- Biobase::ExpressionSet(counts, Biobase::AnnotatedDataFrame(clinical))
  for (x in list(make_experiment(clinical), eset, frame)) {
    expect_equal(get_covariate_matrix(x, formula), get_model_matrix(formula, clinical))
  }
  features <- make_pilot(frame, "status", covariates = ~ log1p(g1))$x
  expect_identical(colnames(features), rownames(counts)[-1])
  expect_identical(
    estimate_table(eset, "status", ~ age * sex),
    estimate_table(eset, "status", get_model_matrix(~ age * sex, clinical))
  )
})

test_that("missing values are imputed and reported, and no sample is dropped or misaligned", {
  incomplete <- clinical
  incomplete$status[2] <- NA
  incomplete$age[c(1, 30, 50)] <- c(NA, "[Not Available]", NA)
  incomplete$sex[c(3, 4)] <- c(NA, "Unknown")
  imputed <- clinical
  imputed$age[c(1, 30, 50)] <- median(clinical$age[-c(1, 30, 50)])
  imputed$sex[c(3, 4)] <- "M"
  formula <- ~ poly(age, 2) * sex
  pilot <- make_pilot(make_experiment(incomplete), "status", covariates = formula)
  expect_identical(rownames(pilot$x), rownames(clinical)[-2])
  expect_equal(unname(as.matrix(pilot$covariates)), get_model_matrix(formula, imputed)[-2, ])
  expect_match(get_note(pilot, "covariate_imputed_median"), "3 .*'age'")
  expect_match(get_note(pilot, "covariate_imputed_mode"), "2 .*'sex'")

  clinical$grade <- c(NA, NA, rep(c(1, 1, 1, 2, 2, 2), 13))
  expect_identical(ncol(get_covariate_matrix(make_experiment(clinical), ~ factor(grade))), 1L)
})

test_that("external variables are joined by their names, or rejected if the names differ", {
  age <- rev(setNames(clinical$age, rownames(clinical)))
  expect_equal(
    get_covariate_matrix(counts, ~ log(age), clinical$status),
    get_model_matrix(~ log(age), clinical)
  )
  sex <- clinical$sex
  expect_error(get_covariate_matrix(counts, ~ age * sex, clinical$status), "same order")
  se <- make_experiment(clinical[c("status", "sex")])
  expect_error(get_covariate_matrix(se, ~ age * sex), "same order")
  pilot <- make_pilot(counts, clinical$status)
  expect_equal(get_covariate_matrix(pilot, ~sex, NULL), get_model_matrix(~sex, clinical))
})

test_that("an invalid formula is an input error that names the cause", {
  clinical$os_months <- 1:80
  clinical$rare <- c(1:9, rep(NA, 71))
  se <- make_experiment(clinical)
  expect_formula_error <- function(formula, message) {
    expect_input_error(get_covariate_matrix(se, formula), message)
  }
  expect_formula_error(status ~ age, "one-sided")
  expect_formula_error(~., "name each covariate")
  expect_formula_error(~ age + (1 | stage), "random effect")
  expect_formula_error(~ log(agee), "agee.*status, age, stage")
  expect_formula_error(~ log(os_months - 1), "infinite for 1 of 80")
  expect_formula_error(~ cut(age, c(50, 60, 70)), "missing or infinite")
  expect_formula_error(~ log(rare), "mostly missing")
  expect_formula_error(~ age:status, "gives away")
  expect_formula_error(~ poly(os_months, 2), "follow-up")
  expect_error(estimate_quickly(se, status ~ age), "Only `covariates`")
})
