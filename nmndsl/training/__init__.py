"""Guidance, curriculum and the training loop."""
