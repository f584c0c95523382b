"""Populations to plan from, and their Monte Carlo truth."""
