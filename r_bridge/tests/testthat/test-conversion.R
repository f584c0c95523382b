require_python_side()

# Whole numbers above 2^31 in three features, as data.table::fread() reads them.
intensities <- data.frame(t(counts) + 1)
intensities[1:3] <- intensities[1:3] * 3e9
clinical <- data.frame(
  status = sheet$status, burden = 3e9 + 1e7 * sheet$age, row.names = rownames(sheet)
)

read_with_fread <- function(table) {
  path <- tempfile()
  write.csv(format(table, scientific = FALSE, trim = TRUE), path, row.names = FALSE, quote = FALSE)
  data.table::fread(path)
}

expect_same_data <- function(pilot, expected) {
  fields <- c("x", "y", "covariates", "groups", "batches")
  testthat::expect_equal(pilot[fields], expected[fields], ignore_attr = c("dimnames", "names"))
}

test_that("integer64 features, covariates and outcomes of a data frame have their true values", {
  require_packages("bit64", "data.table")
  doubles <- cbind(intensities, clinical)
  table <- read_with_fread(doubles)
  expect_s3_class(table$g1, "integer64")
  expect_s3_class(table$burden, "integer64")
  calls <- list(
    list("status", covariates = "burden"), list("status", covariates = ~ log(burden)),
    list("burden", outcome = "continuous"), list(time = "burden", event = sheet$age > 60)
  )
  for (arguments in calls) {
    expect_same_data(
      do.call(make_pilot, c(list(table), arguments)),
      do.call(make_pilot, c(list(doubles), arguments))
    )
  }
})

test_that("an integer64 matrix, vector or sheet column has its true values, and NA is missing", {
  require_packages("bit64", "SummarizedExperiment")
  values <- t(intensities)
  values[2, 3] <- NA
  integers <- structure(bit64::as.integer64(values), dim = dim(values), dimnames = dimnames(values))
  burden <- bit64::as.integer64(clinical$burden)
  expected <- make_pilot(values, sheet$status, covariates = clinical$burden)
  for (covariates in list(burden, data.frame(burden), structure(burden, dim = c(80, 1)), ~burden)) {
    expect_same_data(make_pilot(integers, sheet$status, covariates = covariates), expected)
  }
  clinical$burden <- burden
  experiment <- make_experiment(clinical, list(intensity = integers))
  expect_same_data(make_pilot(experiment, "status", covariates = "burden"), expected)
})

test_that("integer64 columns whose class as.matrix() dropped are restored", {
  require_packages("bit64", "data.table")
  intensities[5:6, 1] <- c(NA, -3e9)
  values <- as.matrix(read_with_fread(intensities))
  expect_lt(values[1, 1], 1e-300)
  expected <- make_pilot(as.matrix(intensities), sheet$status)
  expect_false("integer64_restored" %in% expected$note_codes)
  for (x in list(values, t(values))) {
    pilot <- make_pilot(x, sheet$status)
    expect_same_data(pilot, expected)
    expect_true("integer64_restored" %in% pilot$note_codes)
  }
})

test_that("integer64 ids stay distinct above 2^53", {
  require_packages("bit64")
  ids <- bit64::as.integer64("9007199254740992000") + sheet$patient
  frame <- data.frame(t(counts), status = sheet$status, subject = ids)
  pilots <- list(
    make_pilot(frame, "status", group = "subject"), make_pilot(counts, sheet$status, group = ids)
  )
  for (pilot in pilots) {
    expect_identical(match(pilot$groups, unique(pilot$groups)), sheet$patient)
    expect_identical(colnames(pilot$x), rownames(counts))
  }
})

test_that("options convert factors and integer64, and reject NA of each type", {
  require_packages("bit64")
  fit <- from_reported(auc = 0.78, n = 90)
  expect_identical(predict(fit, bit64::as.integer64(200)), predict(fit, 200))
  expect_identical(
    sample_size(fit, 0.02, metric = factor("accuracy")), sample_size(fit, 0.02, metric = "accuracy")
  )
  expect_input_error(plan_study(fit, count_pilot = NA), "`count_pilot`.*NA")
  expect_input_error(predict(fit, c(100L, NA)), "`n`.*NA")
  expect_input_error(make_pilot(counts, sheet$status, exclude = NA_character_), "`exclude`.*NA")
  expect_input_error(gaussian_population(covariate = NA), "`covariate`.*NA")
  expect_input_error(estimate_quickly(counts, sheet$status, seed = NA_integer_), "`seed`.*NA")
})

test_that("a DGEList's lib.size and offset give the values of edgeR::cpm()", {
  require_packages("edgeR")
  set.seed(5)
  library_sizes <- colSums(counts) * exp(runif(80, 0, 2))
  gene_offsets <- t(log(library_sizes) + matrix(rnorm(80 * 60, sd = 0.3), 80))
  dge_list <- edgeR::DGEList(counts, samples = sheet["status"])
  with_offset <- function(offset) `[[<-`(dge_list, "offset", offset)
  dge_lists <- list(
    edgeR::DGEList(counts, lib.size = library_sizes, samples = sheet["status"]),
    edgeR::calcNormFactors(edgeR::DGEList(counts, library_sizes, samples = sheet["status"])),
    with_offset(log(library_sizes)), with_offset(gene_offsets),
    with_offset(matrix(log(library_sizes), 60, 80, byrow = TRUE)),
    edgeR::scaleOffset(dge_list, gene_offsets), edgeR::scaleOffset(dge_list, log(library_sizes))
  )
  for (x in dge_lists) expect_equal(make_pilot(x, "status")$x, t(edgeR::cpm(x, log = TRUE)))
  tmm_values <- t(edgeR::cpm(edgeR::calcNormFactors(dge_list), log = TRUE))
  expect_equal(make_pilot(dge_list, "status")$x, tmm_values)
  expect_input_error(make_pilot(with_offset(1:7), "status"), "`x\\$offset`")
  expect_input_error(make_pilot(with_offset(c(NA, 2:80)), "status"), "lib.size")
})

test_that("an unnamed assay is selected by default or by index", {
  require_packages("SummarizedExperiment")
  expected <- make_pilot(counts, sheet$status)
  for (assays in list(list(counts), list(counts, 0 * counts), list(counts, other = 0 * counts))) {
    expect_same_data(make_pilot(make_experiment(sheet["status"], assays), "status"), expected)
  }
  experiment <- make_experiment(sheet["status"], list(other = 0 * counts, counts))
  expect_same_data(make_pilot(experiment, "status", assay = 2), expected)
  expect_input_error(make_pilot(experiment, "status", assay = 3), "`assay`.*1 to 2.*got 3")
  expect_input_error(make_pilot(experiment, "status", assay = "raw"), "`assay`.*other.*raw")
})

test_that("an option that does not apply is rejected", {
  require_packages("SummarizedExperiment")
  expect_input_error(make_pilot(counts, sheet$status, assay = "counts"), "`assay`")
  experiment <- make_experiment(sheet)
  expect_input_error(make_pilot(experiment, "status", samples_in = "rows"), "`samples_in`")
  expect_input_error(estimate_quickly(counts, sheet$status, n_bootstraps = 3), "n_bootstraps")
  expect_input_error(tolerance_reached(max_t = 8, n = 60, n_features = 99, group = "id"), "`group`")
})

test_that("a missing or unknown key is an error in both directions", {
  expect_python_error <- function(code, pattern) {
    expect_error(code, pattern, class = "trainsize_python_error")
  }
  expect_python_error(call_python("draw_pilot", population = list(), n = 10), "rng")
  expect_python_error(call_python("load", path = "a.json", unknown_key = 1), "unknown_key")
  record <- call_python("from_reported", options = list(auc = 0.78, n = 90))
  expect_s3_class(unpack_fit(record), "trainsize_fit")
  expect_python_error(unpack_fit(record[names(record) != "reason"]), "reason")
  expect_python_error(unpack_fit(c(record, unknown_key = 1)), "unknown_key")
})
