"""Stored formats, fingerprints and the cache."""
