"""Run fits in parallel, with progress."""
