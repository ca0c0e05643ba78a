"""Trace records, and their rendering as text, HTML and SVG."""
