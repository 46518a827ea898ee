"""Gaussian processes on numeric tables: priors, marginal likelihoods and posterior means."""
