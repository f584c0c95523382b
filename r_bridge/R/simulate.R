#' Plan from a simulated population
#'
#' `gaussian_population()` and `count_population()` describe a population, `draw_pilot()` draws a
#' pilot from it, and `monte_carlo()` finds its true curve by simulating whole studies.
#' `draw_counts()` gives raw counts from a count population.
#'
#' @param ... For a Gaussian population: `outcome` (`"binary"`, `"survival"`, `"continuous"` or
#'   `"multiclass"`), `n_features`, `n_informative`; one of `slope`, `auc`, `accuracy`,
#'   `concordance` and `r2`; `prevalence`, `censoring`, `n_classes` or `class_shares`; `covariance`,
#'   `correlation`, `block_size`, `effect_decay`, `model`, `n_factors`, `coexpression` and
#'   `covariate`. For counts: `n_features`, `n_informative`, `fold_change`, `effect_decay`,
#'   `prevalence`, `library_size`, `library_spread`, `dispersion` and `dispersion_trend`. Either
#'   takes a `seed`, which fixes the population itself. For `monte_carlo()`: `n_repeats`, and the
#'   `learner`, `cv_loss`, `l1_ratio`, `confidence`, `exact`, `backend`, `n_jobs` and `scheduler` of
#'   [estimate_size()].
#' @param population A population.
#' @param n The size of the pilot.
#' @param sizes The training sizes to simulate.
#' @inheritParams estimate_size
#' @return A population (a list of its settings), a `trainsize_pilot` or a `trainsize_fit`.
#'   `draw_counts()` gives a list of `counts`, with genes in rows, and of labels `y`.
#' @examplesIf python_side_ready()
#' draw_pilot(count_population(n_features = 200), 60, seed = 1)
#' draw_pilot(gaussian_population(outcome = "survival", concordance = 0.75), 60, seed = 1)
#' population <- gaussian_population(n_features = 50, auc = 0.9)
#' monte_carlo(population, sizes = c(100, 200), n_repeats = 5, n_jobs = 1)
#' @export
monte_carlo <- function(population, sizes = c(100, 200, 400, 800), seed = NULL,
                        progress = interactive(), ...) {
  options <- pack_options(list(
    sizes = sizes, rng = resolve_seed(seed), progress = make_progress_callback(progress), ...
  ))
  population <- pack_population(population)
  unpack_fit(call_python("monte_carlo", population = population, options = options))
}

#' @rdname monte_carlo
#' @export
gaussian_population <- function(...) validate_population(list(kind = "gaussian", ...))

#' @rdname monte_carlo
#' @export
count_population <- function(...) validate_population(list(kind = "counts", ...))

#' @rdname monte_carlo
#' @export
draw_pilot <- function(population, n, seed = NULL) {
  unpack_pilot(draw_sample("draw_pilot", population, n, seed))
}

#' @rdname monte_carlo
#' @export
draw_counts <- function(population, n, seed = NULL) {
  response <- require_keys(draw_sample("draw_counts", population, n, seed), c("counts", "y"))
  list(counts = unpack_matrix(response$counts), y = response$y)
}

draw_sample <- function(entry_point, population, n, seed) {
  call_python(
    entry_point,
    population = pack_population(population), n = pack_option(n, "n"), rng = resolve_seed(seed)
  )
}

validate_population <- function(population) {
  call_python("validate_population", population = pack_population(population))
  population
}

pack_population <- function(population) {
  if (!is.list(population) || is.null(population[["kind"]])) {
    raise_error(
      "`population` must be a result of gaussian_population() or count_population(); got ",
      format_value(population), "."
    )
  }
  options <- pack_options(population)
  list(kind = options[["kind"]], options = options[names(options) != "kind"])
}
