"""A model, its signature, its file, its answers, and the index of its training objects."""
