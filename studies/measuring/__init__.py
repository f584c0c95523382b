"""Fitting and scoring for the steps of studies/measures.py."""
