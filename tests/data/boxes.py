"""Features that tests make by hand."""

import numpy as np

from nmndsl.data.regions import FeatureSource, Regions
from nmndsl.storage.fingerprints import compute_digest


class Boxes(FeatureSource):
    """Regions with the given boxes, whose features are those boxes plus one."""

    kind = "detector"

    def __init__(self, **boxes):
        self.boxes = boxes
        self.reads = 0

    def __getitem__(self, image_id):
        self.reads += 1
        boxes = np.array(self.boxes[image_id], np.float32)
        return Regions(boxes + 1, boxes)

    def __contains__(self, image_id):
        return image_id in self.boxes

    def __iter__(self):
        return iter(self.boxes)

    def __len__(self):
        return len(self.boxes)

    @property
    def fingerprint(self):
        return compute_digest(self.boxes)
