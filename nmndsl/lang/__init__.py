"""The language: parse, check and print programs."""
