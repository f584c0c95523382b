"""The ways to estimate a curve. Each that takes a pilot is a `Method`, listed in `registry`."""
