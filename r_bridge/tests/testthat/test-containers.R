require_python_side()
expected <- estimate_in_shell(paste("--method", all_methods), "--bootstraps 3")

expect_python_numbers <- function(fit) {
  testthat::expect_identical(fit$table, expected$table)
  testthat::expect_identical(sample_size(fit, 0.02), sample_size(expected, 0.02))
}

test_that("matrices and data frames give Python's numbers by each method", {
  require_packages("Matrix")
  for (x in list(counts, t(counts), Matrix::Matrix(counts, sparse = TRUE))) {
    expect_python_numbers(estimate_all_methods(x, sheet$status, group = sheet$patient))
  }
  frame <- data.frame(t(counts), sheet[c("status", "patient")])
  expect_python_numbers(estimate_all_methods(frame, "status"))
})

test_that("Bioconductor's containers give Python's numbers by each method", {
  require_packages("SummarizedExperiment", "Biobase", "edgeR")
  containers <- list(
    make_experiment(sheet),
    Biobase::ExpressionSet(counts, Biobase::AnnotatedDataFrame(sheet)),
    edgeR::DGEList(counts, samples = sheet)
  )
  for (x in containers) expect_python_numbers(estimate_all_methods(x, "status"))
})

test_that("covariates, factors, groups and a named assay arrive as in Python", {
  require_packages("SummarizedExperiment")
  assays <- list(other = 0 * counts, raw = counts)
  se <- make_experiment(sheet, assays)
  covariates <- c("age", "stage")
  fit <- estimate_quickly(se, "status", covariates, group = "patient", assay = "raw", n_jobs = 2)
  expected <- estimate_in_shell("--covariate age --covariate stage --group patient")
  expect_identical(fit$table, expected$table)
  expect_input_error(estimate_quickly(se, "state"), "columns are 'status'")
})

test_that("named labels and covariates are joined by name", {
  labels <- setNames(sheet$status, rownames(sheet))
  expect_identical(
    estimate_table(counts, rev(labels), sheet[80:1, "age", drop = FALSE]),
    estimate_table(counts, sheet$status, sheet$age)
  )
  expect_error(estimate_quickly(counts[, 1:60], sheet$status[1:60]), "samples_in")
})

test_that("NA of each atomic type is a missing label", {
  tumour <- sheet$status == "tumour"
  expected <- estimate_table(counts[, -1], tumour[-1])
  for (labels in list(tumour, as.integer(tumour), as.character(sheet$status), sheet$status)) {
    labels[1] <- NA
    expect_identical(estimate_table(counts, labels), expected)
    pilot <- make_pilot(counts, labels)
    expect_match(pilot$notes[pilot$note_codes == "label_missing"], "'s1'")
  }
  counts[2, 3] <- NA
  expect_match(get_note(make_pilot(counts, tumour), "median_imputed"), " 1 ")
})

test_that("read_pilot() gives the same result as the shell", {
  paths <- c(tempfile(), tempfile())
  write.table(counts, paths[1])
  write.csv(sheet, paths[2])
  pilot <- read_pilot(paths[1], paths[2], label = "status", covariates = "age", group = "patient")
  expect_identical(rownames(pilot$x), rownames(sheet))
  expected <- estimate_in_shell("--covariate age --group patient")
  expect_identical(estimate_table(pilot), expected$table)
  expect_output(print(pilot), "40 normal, 40 tumour")
})

test_that("ids altered by make.names() match the originals, on either axis", {
  labels <- setNames(sheet$status, paste0("TCGA-", 1:80))
  colnames(counts) <- make.names(names(labels))
  expected <- estimate_table(counts, sheet$status)
  for (x in list(counts, t(counts))) expect_identical(estimate_table(x, rev(labels)), expected)
})

test_that("a DGEList's norm.factors give the result of edgeR's values", {
  require_packages("edgeR")
  factors <- rep(c(0.8, 1, 1.25, 1), 20)
  x <- edgeR::DGEList(counts, samples = sheet["status"], norm.factors = factors)
  fit <- estimate_quickly(x, "status")
  expect_length(get_note(make_pilot(x, "status"), "counts_logged_by_factors"), 1)
  logged <- edgeR::cpm(x, log = TRUE)
  expect_equal(fit$table, estimate_table(logged, sheet$status, scale = "none"), tolerance = 1e-6)
})

test_that("the assay named counts is the default at any index, and is reported", {
  require_packages("SummarizedExperiment")
  assays <- list(length = 1000 + 0 * counts, counts = counts)
  se <- make_experiment(sheet["status"], assays)
  se$nested <- matrix(0, 80, 2)
  fit <- estimate_quickly(se, "status")
  expect_identical(fit$table, estimate_table(counts, sheet$status))
  expect_match(get_note(make_pilot(se, "status"), "default_assay"), "'counts'")
})

test_that("groups and batches are detected in the sample annotation, unless disabled", {
  require_packages("SummarizedExperiment")
  sheet$plate <- xor(sheet$status == "tumour", 1:80 <= 16)
  se <- SummarizedExperiment::SummarizedExperiment(counts, colData = sheet)
  fit <- estimate_quickly(se, "status")
  pilot <- make_pilot(se, "status")
  expect_match(get_note(pilot, "subject_by_name"), "'patient'")
  expect_match(get_note(pilot, "batch_detected"), "'plate'")
  named <- estimate_quickly(counts, sheet$status, group = sheet$patient, batch = sheet$plate)
  expect_identical(fit$table, named$table)
  disabled <- estimate_quickly(se, "status", group = FALSE, batch = FALSE)
  expect_identical(disabled$table, estimate_table(counts, sheet$status))
})

test_that("a data frame's clinical columns are dropped, and exclude and include override that", {
  frame <- data.frame(row = 1:80, sheet, town = c("Leeds", "York"), t(counts))
  fit <- estimate_quickly(frame, "status")
  expect_identical(fit$table, estimate_table(counts, sheet$status, group = sheet$patient))
  pilot <- make_pilot(frame, "status")
  expect_match(get_note(pilot, "metadata_columns_excluded"), "'row', 'age', 'patient'")
  pilot <- make_pilot(frame, "status", exclude = "g1", include = c("age", "row"))
  expect_match(get_note(pilot, "columns_excluded"), "'g1'")
  expect_identical(colnames(pilot$x), c("row", "age", rownames(counts)[-1]))
  frame$g2[3] <- "high"
  expect_input_error(estimate_quickly(frame, "status"), "'g2' holds 'high'")
})

test_that("a prepared pilot applies or rejects further arguments, and keeps its batches", {
  paths <- write_pilot_files()
  pilot <- read_pilot(paths[1], paths[2], label = "status", group = FALSE)
  expect_identical(pilot$sources, normalizePath(paths))
  arguments <- list(covariates = sheet$age, group = sheet$patient, batch = sheet$stage)
  arguments$positive <- "normal"
  expect_identical(
    do.call(estimate_quickly, c(list(pilot), arguments))$table,
    do.call(estimate_quickly, c(list(counts, sheet$status), arguments))$table
  )
  expect_input_error(estimate_quickly(pilot, group = "patient"), "values")
  expect_error(estimate_quickly(pilot, scale = "counts"), "`scale` does not apply")
  batched <- read_pilot(paths[1], paths[2], label = "status", group = FALSE, batch = "stage")
  expect_identical(batched$batches, as.integer(sheet$stage) - 1L)
  fit <- estimate_quickly(batched)
  expect_identical(fit$table, estimate_table(counts, sheet$status, batch = sheet$stage))
  expect_match(get_note(batched, "measured_within_batches"), "3 .*'stage'")
  expect_identical(fit$notes, batched$notes_without_ids)
  expect_silent(estimate_size(batched, n_repeats = 2, n_jobs = 1))
  expect_error(estimate_quickly(batched, batch = sheet$age), "`batch` does not apply")
})

test_that("a matrix of several blocks is transferred exactly, dense or sparse", {
  require_packages("Matrix")
  set.seed(4)
  wide <- matrix(round(rnorm(80 * 14000), 2), 80, dimnames = list(rownames(sheet), 1:14000))
  for (x in list(wide, t(wide), Matrix::Matrix(t(wide), sparse = TRUE))) {
    expect_true(identical(make_pilot(x, sheet$status, scale = "none")$x, wide))
  }
})

test_that("a prepared pilot gives the result of its raw data, and missing values can be rejected", {
  pilot <- make_pilot(counts, sheet$status)
  expect_identical(estimate_table(pilot), estimate_table(counts, sheet$status))
  counts[2, 3] <- NA
  expect_input_error(estimate_quickly(counts, sheet$status, missing = "refuse"))
})

test_that("an EList's targets are its sample annotation", {
  require_packages("edgeR")
  logged <- limma::voom(edgeR::DGEList(counts, samples = sheet["status"]))
  expect_identical(make_pilot(logged, "status")$x, make_pilot(logged$E, sheet$status)$x)
})
