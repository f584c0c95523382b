"""Read files into a matrix and a sample sheet, joined by id. `readers` is the entry point."""
