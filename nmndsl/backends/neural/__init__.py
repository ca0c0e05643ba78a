"""Trainable neural modules."""
