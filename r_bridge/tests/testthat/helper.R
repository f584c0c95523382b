# For each subprocess. Only a hang reaches it, even on a loaded machine.
timeout_seconds <- 600

# In CI, a missing dependency fails the tests instead of skipping them.
require_python_side <- function() {
  if (!nzchar(Sys.getenv("CI"))) testthat::skip_if_not(python_side_ready(), "no Python side")
}

require_packages <- function(...) {
  if (!nzchar(Sys.getenv("CI"))) lapply(c(...), testthat::skip_if_not_installed)
}

set.seed(1)
sheet <- data.frame(
  status = factor(rep(c("tumour", "normal"), 40)), age = round(rnorm(80, 60, 8)),
  stage = factor(sample(1:3, 80, replace = TRUE)), patient = rep(1:40, each = 2),
  row.names = paste0("s", 1:80)
)
means <- outer(rexp(60, 1 / 50), rep(1, 80))
means[1:5, sheet$status == "tumour"] <- 1.7 * means[1:5, sheet$status == "tumour"]
counts <- matrix(rnbinom(60 * 80, mu = means, size = 5), 60)
dimnames(counts) <- list(paste0("g", 1:60), rownames(sheet))

estimate_quickly <- function(..., seed = 7, n_jobs = 1) {
  suppressMessages(estimate_size(..., n_repeats = 2, seed = seed, n_jobs = n_jobs))
}

all_methods <- c("disjoint", "eiv", "learning_curve")

estimate_all_methods <- function(...) estimate_quickly(..., method = all_methods, n_bootstraps = 3)

estimate_table <- function(...) estimate_quickly(...)$table

expect_input_error <- function(code, pattern = NULL) {
  testthat::expect_error(code, pattern, class = "trainsize_input_error")
}

expect_plots <- function(fit, ...) {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  testthat::expect_identical(plot(fit, ...), fit)
}

get_note <- function(pilot, code) pilot$notes_without_ids[pilot$note_codes == code]

make_experiment <- function(samples, assays = list(counts = counts)) {
  SummarizedExperiment::SummarizedExperiment(assays, colData = samples)
}

# Returns the paths of the counts and of the sample sheet.
write_pilot_files <- function(samples = sheet) {
  paths <- c(tempfile(), tempfile())
  write.csv(counts, paths[1])
  write.csv(samples, paths[2])
  paths
}

# Runs the analysis of estimate_quickly() in a Python process that does not involve R.
estimate_in_shell <- function(..., outcome = "--label status", samples = sheet) {
  paths <- write_pilot_files(transform(samples, stage = paste("stage", samples$stage)))
  result_path <- tempfile()
  system2(reticulate::py_config()$python, c(
    "-m trainsize estimate", paths, outcome, "--repeats 2 --seed 7 --jobs 1",
    "--save", result_path, ...
  ), stdout = FALSE, stderr = FALSE, timeout = timeout_seconds)
  load_result(result_path)
}

run_rscript <- function(code, ...) {
  arguments <- c("-e", shQuote(paste("library(trainsize);", code)))
  command <- file.path(R.home("bin"), "Rscript")
  output <- suppressWarnings(
    system2(command, arguments, stdout = TRUE, stderr = TRUE, timeout = timeout_seconds, ...)
  )
  if (identical(attr(output, "status"), 124L)) stop("Rscript timed out: ", toString(output))
  output
}

# Runs R code in a new process, where signal_when(condition, number) starts a Python thread that
# sends the signal once the condition holds. Python's streams go to R, as in some front ends.
run_with_signals <- function(...) {
  script_path <- tempfile(fileext = ".py")
  writeLines(con = script_path, c(
    "import os, sys, threading, time, psutil",
    "def list_workers():",
    "    children = psutil.Process().children()",
    "    return [child.pid for child in children if 'LokyProcess' in str(child.cmdline())]",
    "def signal_when(condition, number, target='os.getpid()', delay=0):",
    "    def send_signal():",
    "        while not eval(condition):",
    "            time.sleep(0.005)",
    "        time.sleep(delay)",
    "        os.write(1, f'workers {list_workers()}\\n'.encode())",
    "        os.kill(eval(target), int(number))",
    "    threading.Thread(target=send_signal, daemon=True).start()",
    "def print_from_thread():",
    "    thread = threading.Thread(target=lambda: print('from a thread', file=sys.stderr))",
    "    thread.start()",
    "    thread.join()"
  ))
  run_rscript(env = "RETICULATE_REMAP_OUTPUT_STREAMS=1", paste(
    sprintf("reticulate::source_python('%s');", script_path),
    "pilot <- draw_pilot(gaussian_population(), 100);",
    "estimate_slowly <- function(n_jobs) estimate_size(pilot, n_repeats = 200, n_jobs = n_jobs);",
    ...
  ))
}
