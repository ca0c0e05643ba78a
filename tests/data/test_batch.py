import numpy as np
import pytest

from nmndsl.data.batch import make_batch
from nmndsl.data.question import Question
from nmndsl.errors import DataError, UsageError
from nmndsl.lang.checker import parse
from tests.data.boxes import Boxes

BOX = [0.0, 0.25, 0.5, 1.0]
SOURCE = Boxes(one=[BOX], two=[BOX, BOX])
REPEATED_SELECT = parse("queryName(fusion(relateSub[near](select[cup]), select[cup]))")


def build_question(image_id, text="What is the cup near the cup?"):
    return Question("1", text, image_id, REPEATED_SELECT)


def test_images_are_deduplicated_and_zero_padded():
    batch = make_batch(
        [build_question("one"), build_question("two"), build_question("one")], SOURCE
    )
    assert batch.image.tolist() == [0, 1, 0]
    assert batch.mask.tolist() == [[True, False], [True, True]]
    assert batch.boxes.tolist() == [[BOX, [0] * 4], [BOX, BOX]]
    assert np.array_equal(batch.features, (batch.boxes + 1) * batch.mask[..., None])


def test_equal_steps_merge_unless_their_spans_differ():
    assert len(make_batch([build_question("one")], SOURCE).plan) == 4
    batch = make_batch(
        [build_question("one", "The cup?"), build_question("one")], SOURCE, spans=True
    )
    assert len(batch.plan) == 4 + 5
    nodes = batch.plan.nodes_of(1, batch.dags[1])
    assert batch.spans[nodes, 0].tolist() == [[12, 15], [16, 20], [25, 28], [-1, -1], [-1, -1]]


def test_an_image_id_is_needed_unless_there_is_one_image():
    assert len(make_batch([build_question(None)], Boxes(one=[BOX]))) == 1
    with pytest.raises(UsageError, match="2 images"):
        make_batch([build_question(None)], SOURCE)
    with pytest.raises(DataError, match="no features for the image `three`"):
        make_batch([build_question("three")], SOURCE)
