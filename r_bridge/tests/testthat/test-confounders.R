require_python_side()
require_packages("SummarizedExperiment", "SingleCellExperiment", "Biobase", "edgeR", "Matrix")

# No biology: a column with an uninformative name shifts the genes, and follows the label 85:15.
set.seed(11)
samples <- data.frame(status = rep(c("tumour", "normal"), 60), row.names = paste0("s", 1:120))
samples$qz7 <- ifelse(xor(samples$status == "tumour", seq_len(120) <= 18), "k", "m")
shifts <- exp(outer(rnorm(100, sd = 0.6), samples$qz7 == "k"))
confounded <- matrix(rnbinom(100 * 120, mu = 200 * shifts, size = 10), 100)
dimnames(confounded) <- list(paste0("g", 1:100), rownames(samples))

expect_confounded <- function(fit, column_name) {
  testthat::expect_match(fit$reason, column_name, fixed = TRUE)
  testthat::expect_true(is.na(sample_size(fit, 0.02)$n))
}

test_that("an unused column of every container is tested, unless it is ignored", {
  containers <- list(
    make_experiment(samples, list(counts = confounded)),
    Biobase::ExpressionSet(confounded, Biobase::AnnotatedDataFrame(samples)),
    edgeR::DGEList(confounded, samples = samples),
    limma::voom(edgeR::DGEList(confounded, samples = samples)), cbind(t(confounded), samples)
  )
  for (x in containers) {
    expect_confounded(estimate_quickly(x, "status"), "'qz7'")
    expect_null(estimate_quickly(x, "status", ignore = "qz7")$reason)
  }
  expect_input_error(make_pilot(containers[[1]], "status", ignore = "qz8"), "ignore.*qz8")
  reached <- tolerance_reached(containers[[1]], "status", ignore = "qz7")
  expect_identical(reached$max_t, tolerance_reached(confounded, samples$status)$max_t)
})

test_that("a column of any class reaches the sheet", {
  is_k <- samples$qz7 == "k"
  columns <- list(
    factor = factor(is_k), logical = is_k, date = as.Date("2020-01-01") + 30 * is_k,
    rle = S4Vectors::Rle(samples$qz7), list = as.list(samples$qz7),
    typed_list = IRanges::CharacterList(as.list(samples$qz7)), matrix = cbind(inner = 2 * is_k, 1),
    nested = S4Vectors::DataFrame(inner = samples$qz7, other = 1)
  )
  for (name in names(columns)) {
    experiment <- make_experiment(samples["status"], list(counts = confounded))
    experiment$qz7 <- columns[[name]]
    expected_name <- if (name %in% c("matrix", "nested")) "qz7.inner" else "qz7"
    column <- make_pilot(experiment, "status")$unused_columns[[1]]
    expect_identical(column$name, expected_name, label = name)
    expect_identical(column$values == column$values[is_k][1], is_k, label = name)
  }
})

test_that("a prepared pilot keeps its unused columns, and accepts both remedies", {
  paths <- c(tempfile(), tempfile())
  write.csv(confounded, paths[1])
  write.csv(samples, paths[2])
  pilot <- read_pilot(paths[1], paths[2], "status")
  expect_confounded(estimate_quickly(pilot), "'qz7'")
  expect_confounded(estimate_quickly(make_pilot(pilot)), "'qz7'")
  unadjusted <- estimate_table(confounded, samples$status)
  expect_identical(estimate_table(pilot, ignore = "qz7"), unadjusted)
  expect_identical(
    estimate_table(read_pilot(paths[1], paths[2], "status", ignore = "qz7")), unadjusted
  )
  expect_identical(
    estimate_table(pilot, batch = "qz7"),
    estimate_table(confounded, samples$status, batch = samples$qz7)
  )
})

test_that("a detected batch survives preparation, and ignore removes it", {
  names(samples)[2] <- "plate"
  experiment <- make_experiment(samples, list(counts = confounded))
  pilot <- make_pilot(experiment, "status")
  expect_true(pilot$is_batch_detected)
  fields <- c("table", "reason", "adequacy")
  expect_identical(estimate_quickly(pilot)[fields], estimate_quickly(experiment, "status")[fields])
  unbatched <- make_pilot(pilot, ignore = "plate")
  expect_null(unbatched$batches)
  expect_no_match(unbatched$notes, "plate")
})

test_that("an unknown case class stays unknown in a prepared pilot", {
  pilot <- make_pilot(counts, ifelse(sheet$status == "tumour", "A", "B"))
  expect_input_error(predictive_values(estimate_quickly(pilot), 200), "`positive`")
  specified <- make_pilot(pilot, positive = "A")
  expect_identical(levels(specified$y), c("B", "A"))
  expect_false(get_note(pilot, "case_class_unknown") %in% specified$notes)
  expect_gt(predictive_values(estimate_quickly(specified), 200)$ppv, 0.5)
})

# 40 donors with 25 cells each. Barcodes repeat between donors.
donors <- data.frame(
  individual = sprintf("D%02d", 1:40), status = c("tumour", "normal"),
  age = round(rnorm(40, 60, 8)), months = round(rexp(40, 1 / 30), 1) + 1, died = rbinom(40, 1, 0.7)
)
cells <- donors[sample(rep(1:40, 25)), ]
cell_counts <- matrix(rpois(80 * 1000, 0.6), 80)
dimnames(cell_counts) <- list(paste0("g", 1:80), paste0("cell", 1:1000 %% 400))
rownames(cells) <- NULL
donor_counts <- rowsum(t(cell_counts), cells$individual)

make_cell_experiment <- function(assay, columns) {
  SingleCellExperiment::SingleCellExperiment(
    list(logcounts = log1p(assay), counts = assay),
    colData = columns
  )
}

test_that("a SingleCellExperiment gives the pilot of its rowsum by donor", {
  sparse <- Matrix::Matrix(cell_counts, sparse = TRUE)
  expected <- make_pilot(donor_counts, donors$status)
  assays <- list(
    sparse, methods::as(sparse, "TsparseMatrix"), cell_counts, DelayedArray::DelayedArray(sparse)
  )
  for (assay in assays) {
    pilot <- make_pilot(make_cell_experiment(assay, cells[1:2]), "status", group = "individual")
    expect_equal(pilot[c("x", "y")], expected[c("x", "y")])
    expect_true("cells_summed" %in% pilot$note_codes)
  }
  experiment <- make_cell_experiment(sparse, stats::setNames(cells[1:2], c("qz7", "status")))
  expect_equal(estimate_table(experiment, "status"), estimate_table(expected))
  experiment <- make_cell_experiment(unname(cell_counts), cells[1:2])
  pilot <- make_pilot(experiment, cells$status, group = cells$individual)
  expect_equal(pilot$x, expected$x, ignore_attr = TRUE)
})

test_that("the covariates and follow-up of cells become their donors'", {
  experiment <- make_cell_experiment(Matrix::Matrix(cell_counts, sparse = TRUE), cells)
  pilot <- make_pilot(experiment, time = "months", event = "died", covariates = ~ log(age))
  expect_equal(pilot$y, data.frame(time = donors$months, event = donors$died))
  expect_equal(pilot$covariates[[1]], log(donors$age))
  experiment$os_months <- experiment$months
  expect_input_error(
    make_pilot(experiment, "status", covariates = ~ poly(os_months, 2)), "'os_months'"
  )
})

test_that("more cells than the limit on samples are summed without densifying", {
  cell_count <- 100000
  donor_indices <- rep_len(1:40, cell_count)
  sparse <- Matrix::sparseMatrix(
    sample(200, 10 * cell_count, replace = TRUE), rep(seq_len(cell_count), 10),
    x = 1, dims = c(30000, cell_count)
  )
  experiment <- SingleCellExperiment::SingleCellExperiment(
    list(counts = sparse),
    colData = data.frame(lapply(donors[1:2], `[`, donor_indices))
  )
  expected <- rowsum(as.matrix(Matrix::t(sparse[1:200, ])), donor_indices)
  expect_equal(
    make_pilot(experiment, "status")$x, make_pilot(expected, donors$status)$x,
    ignore_attr = TRUE
  )
})
