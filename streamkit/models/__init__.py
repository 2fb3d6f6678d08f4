"""A model is a backend together with its chat template and dialect."""
