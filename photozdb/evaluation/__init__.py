"""Scores and plots of estimates against spectroscopic redshifts."""
