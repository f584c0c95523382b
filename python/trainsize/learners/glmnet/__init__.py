"""What the lasso and ridge share: likelihoods, the working set, and the calls to glmnet."""
