"""The models that a study can be planned for: each turns a split into a score for every sample."""
