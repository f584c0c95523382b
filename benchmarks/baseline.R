# The published procedure on cv.glmnet and mclapply. Prints the seconds that the analysis took.
# Usage: Rscript baseline.R FILE SAMPLES CORES REPEATS BOOTSTRAPS
# FILE holds doubles: y, then x by columns. Each repeat visits three of the seven sizes, and
# bootstraps each subset BOOTSTRAPS times.

suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
counts <- as.list(as.integer(arguments[-1]))
names(counts) <- c("samples", "cores", "repeats", "bootstraps")
values <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), counts$samples)
y <- values[, 1]
x <- values[, -1]

predict_held_out <- function(job) {
  cases <- unique(job$train)
  folds <- integer(length(cases))
  folds[order(y[cases], runif(length(cases)))] <- rep_len(1:5, length(cases))
  weights <- tabulate(match(job$train, cases))
  fit <- cv.glmnet(x[cases, ], y[cases], family = "binomial", weights = weights, foldid = folds)
  score <- drop(predict(fit, x[job$test, ], s = "lambda.min"))
  data.frame(
    n = job$n, run = job$run, bagged = job$bagged, case = job$test,
    w = if (sd(score) > 0) drop(scale(score)) else 0
  )
}

build_subset_jobs <- function(subset, run) {
  build_job <- function(train, bagged) {
    test <- setdiff(subset, train)
    list(n = length(subset), run = run, bagged = bagged, train = train, test = test)
  }
  folds <- split(subset, rep_len(1:5, length(subset)))
  c(
    lapply(folds, function(fold) build_job(setdiff(subset, fold), FALSE)),
    replicate(counts$bootstraps, build_job(sample(subset, replace = TRUE), TRUE), simplify = FALSE)
  )
}

build_repeat_jobs <- function(run, sizes) {
  shuffled <- sample(length(y))
  visited <- sizes[c(1, 2 + run %% 5, 7)]
  jobs_by_size <- lapply(visited, function(n) build_subset_jobs(shuffled[seq_len(n)], run))
  unlist(jobs_by_size, recursive = FALSE)
}

compute_slope_correction <- function(scores, variance) {
  label <- y[scores$case]
  naive <- coef(glm(label ~ scores$w, family = binomial))
  compute_squared_score <- function(theta) {
    b <- theta[2]
    sufficient <- scores$w + label * variance * b
    mu <- plogis(theta[1] + b * sufficient - variance * b^2 / 2)
    sum(label - mu)^2 + sum((label - mu) * (sufficient + (mu - 1) * variance * b))^2
  }
  abs(optim(naive, compute_squared_score)$par[2] - naive[2])
}

estimate_tolerance <- function(scores) {
  bagged <- scores[scores$bagged, ]
  case <- paste(bagged$run, bagged$case)
  variance <- sum((bagged$w - ave(bagged$w, case))^2) / sum(duplicated(case))
  compute_slope_correction(scores[!scores$bagged, ], variance)
}

set.seed(1)
seconds <- system.time(suppressWarnings({
  sizes <- round(seq(length(y) / 2, length(y), length.out = 7))
  jobs_by_repeat <- lapply(seq_len(counts$repeats), build_repeat_jobs, sizes)
  jobs <- sample(unlist(jobs_by_repeat, recursive = FALSE))
  scores <- do.call(rbind, parallel::mclapply(jobs, predict_held_out, mc.cores = counts$cores))
  tolerances <- sapply(split(scores, scores$n), estimate_tolerance)
  relative <- tolerances / exp(mean(log(tolerances)))
  exponents <- seq(-2, 2, length.out = 100)
  deviances <- sapply(exponents, function(k) deviance(lm(relative^k / k ~ sizes)))
  line <- lm(sizes ~ I(tolerances^exponents[which.min(deviances)]))
}))
cat(seconds[["elapsed"]])
