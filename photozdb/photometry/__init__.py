"""Bands, magnitudes as a model's inputs and flags, and the population of simulated objects."""
