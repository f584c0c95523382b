# Errors and notes, each with a condition class by which it can be caught.

raise_error <- function(..., class = "trainsize_input_error") {
  stop(errorCondition(paste0(...), class = c(class, "trainsize_error")))
}

signal_notes <- function(notes) {
  for (note in notes) {
    require_keys(note, c("code", "text"))
    condition <- list(message = paste0(note$text, "\n"), call = NULL, code = note$code)
    message(structure(condition, class = c("trainsize_note", "message", "condition")))
  }
}

format_names <- function(names, max_count = 30) toString(utils::head(names, max_count))

format_value <- function(value) {
  if (is.object(value)) {
    return(paste0("an object of class '", class(value)[1], "'"))
  }
  deparse(value, width.cutoff = 60, nlines = 1)
}
