# Tune and predict by cv.glmnet on saved splits. Prints the CPU seconds of the fits.
# Usage: Rscript baseline_fits.R DIRECTORY FAMILY
# DIRECTORY has x (doubles, by columns), y.csv, and splits.csv with a line for each training sample
# of each fit: its row of x, its row of y, its weight and its inner fold.

suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
build_path <- function(name) file.path(arguments[1], name)
family <- arguments[2]
y <- unname(as.matrix(read.csv(build_path("y.csv"))))
x <- matrix(readBin(build_path("x"), "double", file.size(build_path("x")) / 8), nrow(y))
splits <- read.csv(build_path("splits.csv"))

build_response <- function(rows) {
  if (family == "cox") survival::Surv(y[rows, 1], y[rows, 2]) else y[rows, 1]
}

fit_and_predict <- function(split) {
  fit <- cv.glmnet(
    x[split$row, ], build_response(split$y_row),
    family = family, weights = split$weight, foldid = split$fold
  )
  predict(fit, x[-split$row, ], s = "lambda.min")
}

invisible(build_response(seq_len(nrow(y)))) # loads any package before the clock starts
cpu_times <- system.time(suppressWarnings(lapply(split(splits, splits$fit), fit_and_predict)))
cat(cpu_times[["user.self"]] + cpu_times[["sys.self"]])
