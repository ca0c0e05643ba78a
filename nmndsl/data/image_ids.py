"""Resolving an optional image id against the images of a source."""

from collections.abc import Collection
from itertools import islice

from nmndsl.errors import DataError, UsageError


def resolve_image_id(image_id: str | None, known_ids: Collection[str], content_name: str) -> str:
    """`image_id`, or for None the only one. `content_name` is a plural, such as "scenes"."""
    if image_id is None:
        if len(known_ids) == 1:
            return next(iter(known_ids))
    elif image_id in known_ids:
        return image_id
    examples = ", ".join(islice(known_ids, 3))
    if image_id is None:
        raise UsageError(
            f"there are {content_name} for {len(known_ids):,} images; "
            f"give an image id, as in: {examples}"
        )
    raise DataError(
        f"there are no {content_name} for the image `{image_id}`; ids here are: {examples}"
    )
