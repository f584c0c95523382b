"""Training data, fitting and cross-validation of the default method's meta-model."""
