"""Every decision about a study, as data: validation, recruitment, cost, learner and size."""
