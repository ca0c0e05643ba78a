"""What annotated scenes and programs say about the world, before any photo is seen."""

import msgspec


class Priors(msgspec.Struct):
    """Counts, made by `fit.counting`."""

    names: dict[str, int]
    """The vocabulary, with how many objects have each name."""
    mentions: dict[str, int]
    """How often programs and their answers use each name."""
    layouts: dict[str, list[float]]
    """For each name, the means and then the deviations of its `compute_layouts` rows."""
    attributes: dict[str, dict[str, int]]
    """For each name, how often it has each attribute."""
    relations: dict[str, list[tuple[str, str, int]]]
    """For each relation, the subjects and objects that it joins, and how often."""
    scenes: dict[str, int]
    """How often each place, weather and location is said of a whole scene."""
