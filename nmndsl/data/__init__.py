"""GQA's files, scenes and region features."""
