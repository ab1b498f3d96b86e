"""Training sets, `train`, and the management of stored models."""
