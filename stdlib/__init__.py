"""Signatures, definitions and the ontology, installed as nmndsl.stdlib."""
