"""Calibration and validation studies. Run each from the repository root: python -m studies.NAME."""
