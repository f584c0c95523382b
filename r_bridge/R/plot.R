trace_colours <- c("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00")
reference_colour <- "grey45"

#' Plot performance against training size
#'
#' The points were measured, and the line is the performance expected of a model trained on that
#' many samples. The band is the interval for that expected value; it is not the spread of single
#' studies. A star marks the recommended size.
#'
#' @param x A `trainsize_fit`.
#' @param metric,tolerance,target,doubling,added_value,specificity,assurance The goal to mark, as
#'   in [sample_size()].
#' @param confidence The level of the band; by default the fit's.
#' @param case_share The proportion of cases or events in the study; by default the pilot's.
#' @param plan A list of options of [plan_study()], such as `list(total = 300)`, to mark that plan.
#' @param kind `"performance"`, or `"tolerance"` for the distance from the limit.
#' @param ... Passed to [graphics::plot()].
#' @return `x`, invisibly.
#' @examplesIf python_side_ready()
#' population <- gaussian_population(n_features = 50)
#' plot(monte_carlo(population, c(50, 100, 200), n_repeats = 5, n_jobs = 1), tolerance = 0.1)
#' @export
plot.trainsize_fit <- function(x, metric = NULL, tolerance = NULL, target = NULL,
                               assurance = NULL, kind = "performance", doubling = NULL,
                               added_value = NULL, specificity = NULL, case_share = NULL,
                               plan = list(), confidence = NULL, ...) {
  goal <- list(
    metric = metric, tolerance = tolerance, target = target, assurance = assurance, kind = kind,
    doubling = doubling, added_value = added_value, specificity = specificity,
    case_share = case_share, confidence = confidence
  )
  traces <- lapply(query_result(x, "traces", c(goal, plan)), unpack_trace)
  first_trace <- traces[[1]]
  is_single <- length(traces) == 1
  shows_level <- is_single || !length(unlist(lapply(traces, `[[`, "expected")))
  y_keys <- c("measured", "expected", "covariates", "band", if (shows_level) "level")
  plot_arguments <- list(
    x = range(first_trace$sizes), y = range(unlist(lapply(traces, `[`, y_keys)), na.rm = TRUE),
    type = "n", log = "x", bty = "l", las = 1, xlab = "Training samples (log scale)",
    ylab = first_trace$axis_label
  )
  do.call(graphics::plot, utils::modifyList(plot_arguments, list(...)))
  entries <- do.call(rbind, Map(draw_trace, traces, seq_along(traces), is_single))
  if (shows_level && length(first_trace$level)) {
    graphics::abline(h = first_trace$level, col = reference_colour, lty = 3)
    entries <- rbind(entries, make_legend_entry(first_trace$level_label, reference_colour, 3))
  }
  if (length(first_trace$pilot_size)) {
    graphics::abline(v = first_trace$pilot_size, col = reference_colour)
    entries <- rbind(entries, make_legend_entry(first_trace$pilot_label, reference_colour, 1))
  }
  previous_parameters <- graphics::par(lend = "butt")
  on.exit(graphics::par(previous_parameters))
  legend_style <- list(
    if (kind == "performance") "bottomright" else "topright",
    inset = 0.01, bg = grDevices::adjustcolor("white", 0.7), box.lty = 0, cex = 0.8
  )
  do.call(graphics::legend, c(legend_style, entries))
  invisible(x)
}

# A value that is not estimable arrives as NULL, and must be NA for graphics to skip it.
unpack_trace <- function(trace) {
  curve_keys <- c("measured", "expected", "covariates")
  require_keys(trace, c(
    curve_keys, "label", "axis_label", "sizes", "measured_sizes", "measured_label", "level",
    "level_label", "band", "band_label", "recommended", "recommended_label", "pilot_size",
    "pilot_label"
  ))
  trace[curve_keys] <- lapply(trace[curve_keys], unpack_vector)
  trace$band <- lapply(trace$band, unpack_vector)
  trace
}

make_legend_entry <- function(legend, col, lty = 0, pch = NA, lwd = 1) {
  if (length(legend)) data.frame(legend, col, lty, pch, lwd)
}

# Returns the trace's legend entries.
draw_trace <- function(trace, index, is_single) {
  col <- rep_len(trace_colours, index)[index]
  lty <- rep_len(c(1, 2, 4, 5), index)[index]
  pch <- rep_len(c(16, 15, 17, 18), index)[index]
  band_colour <- grDevices::adjustcolor(col, 0.15)
  band <- trace$band
  band_label <- paste(trace$band_label, "for the expected value")
  if (length(band)) {
    indices <- which(!is.na(band[[1]]))
    graphics::polygon(
      trace$sizes[c(indices, rev(indices))], c(band[[1]][indices], band[[2]][rev(indices)]),
      col = band_colour, border = NA
    )
  }
  measured <- trace$measured
  if (length(measured)) graphics::points(trace$measured_sizes, measured, col = col, pch = pch)
  if (length(trace$expected)) graphics::lines(trace$sizes, trace$expected, col = col, lty = lty)
  covariates <- trace$covariates
  if (length(covariates)) graphics::lines(trace$sizes, covariates, col = reference_colour, lty = 2)
  point <- trace$recommended
  if (length(point)) graphics::points(point[[1]], point[[2]], pch = 8, cex = 1.8)
  rbind(
    make_curve_entries(trace, is_single, col, lty, pch),
    if (length(band)) make_legend_entry(band_label, band_colour, lty = 1, lwd = 10),
    if (length(covariates)) make_legend_entry("Covariates alone", reference_colour, lty = 2),
    if (length(point)) make_legend_entry(trace$recommended_label, "black", pch = 8)
  )
}

make_curve_entries <- function(trace, is_single, col, lty, pch) {
  if (!is_single) {
    return(make_legend_entry(trace$label, col, lty, pch))
  }
  rbind(
    if (!all(is.na(trace$measured))) make_legend_entry(trace$measured_label, col, pch = pch),
    if (length(trace$expected)) make_legend_entry("Expected", col, lty)
  )
}

#' @rdname formula_size
#' @export
plot_formula <- function(tolerance, fold_change, n_features, prevalence = 0.5, ..., sd = NULL) {
  grid <- formula_grid(tolerance, fold_change, n_features, prevalence, sd = sd, ...)
  xlab <- if (is.null(sd)) "Standardised fold change" else paste0("Fold change (log2 SD ", sd, ")")
  graphics::matplot(
    fold_change, matrix(grid$n, length(fold_change)),
    type = "b", pch = seq_along(prevalence), col = trace_colours, bty = "l", las = 1,
    xlab = xlab, ylab = "Training samples"
  )
  labels <- paste("Prevalence", prevalence)
  graphics::legend("topright", labels, pch = seq_along(prevalence), col = trace_colours)
  invisible(grid)
}
