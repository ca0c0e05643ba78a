import msgspec
import numpy as np
import pytest
from torch.utils.data import DataLoader

from nmndsl.compiler.dag import lower
from nmndsl.errors import DataError, UsageError
from nmndsl.lang.checker import parse
from nmndsl.training.curriculum import Curriculum, CurriculumSampler
from nmndsl.training.difficulty import Difficulty, count_objects

SHAPES = [
    ["select", "queryName"],
    ["select", "exist", "answerLogic"],
    ["select", "filterAttr", "exist", "answerLogic"],
]
# Rows 0 to 5 have one object, 6 to 8 two, and 9 four. None has three.
DIFFICULTY = Difficulty(
    level=np.array([1, 1, 1, 1, 1, 1, 2, 2, 2, 4], np.uint8),
    balanced=np.arange(10) % 3 == 0,
    shape=np.array([2, 0, 1, 2, 0, 1, 1, 0, 2, 0], np.int32),
    shapes=SHAPES,
)
SIZE = 60_000


def make_sampler(seed=0, **settings):
    return CurriculumSampler(DIFFICULTY, Curriculum(**settings), seed)


def make_level_sampler(**settings):
    return make_sampler(strategy="levels", size=SIZE, **settings)


def compute_frequencies(rows):
    return pytest.approx((np.bincount(rows, minlength=10) / len(rows)).tolist(), abs=0.008)


@pytest.mark.parametrize(
    ("source", "objects"),
    [
        ("and(verifyAttr[red](select[cup]), verifyAttr[tall](select[Cup]))", 1),
        ("relateObj[on](select[cup])", 2),
        ("fusion(relateObj[on](select[cup]), select[desk])", 2),
        ("fusion(filterAttr[red](select[desk]), relateObj[on](select[cup]))", 2),
        ("relateObj[on](fusion(relateSub[near](select[laptop]), select[animal]))", 3),
        ("same[color](relateObj[on](select[cup]), relateObj[on](select[cup]))", 2),
        ("fusion(relateObj[on](select[cup]), relateObj[on](select[pan]))", 4),
    ],
)
def test_counting_objects(source, objects):
    assert count_objects(lower(parse(source, complete=False))) == objects


def test_the_default_is_a_shuffled_epoch():
    plain = CurriculumSampler(DIFFICULTY)
    first, second = plain.draw(0).tolist(), plain.draw(1).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
    assert (plain.cost, plain.iterations) == ((20, 10), None)


def test_balanced_epochs():
    balanced = make_sampler(strategy="balanced")
    assert (sorted(balanced), len(balanced)) == ([0, 3, 6, 9], 4)
    none = Difficulty(DIFFICULTY.level, np.zeros(10, bool), DIFFICULTY.shape, SHAPES)
    with pytest.raises(DataError, match="isBalanced"):
        CurriculumSampler(none, Curriculum(strategy="balanced"))


def test_random_draws_from_everything():
    assert compute_frequencies(make_sampler(strategy="random", size=SIZE).draw(0)) == [0.1] * 10


def test_levels_replay_a_fifth_from_earlier_ones():
    curriculum = make_level_sampler()
    assert compute_frequencies(curriculum.draw(0)) == [1 / 6] * 6 + [0] * 4
    second = curriculum.draw(1)
    assert compute_frequencies(second) == [0.2 / 6] * 6 + [0.8 / 3] * 3 + [0]
    assert np.count_nonzero(second < 6) == SIZE / 5
    assert np.mean(second[: SIZE // 2] < 6) == pytest.approx(0.2, abs=0.01)
    assert compute_frequencies(curriculum.draw(2)) == [0.2 / 9] * 9 + [0.8]
    assert curriculum.iterations == 3
    assert compute_frequencies(curriculum.draw(3)) == [0.1] * 10


def test_length_terciles():
    curriculum = make_level_sampler(by_length=True, replay=0)
    drawn = [set(curriculum.draw(n).tolist()) for n in range(curriculum.iterations)]
    assert drawn == [{1, 4}, {2, 5}, {0, 3}, {7}, {6}, {8}, {9}]
    assert curriculum.describe(4) == "level 2, medium"


def test_weighting_by_answer_module():
    # Half for the two `queryName` rows, and half for the four `answerLogic` rows.
    expected = [1 / 8, 1 / 4, 1 / 8, 1 / 8, 1 / 4, 1 / 8, 0, 0, 0, 0]
    assert compute_frequencies(make_level_sampler(weighting="answer").draw(0)) == expected


def test_weighting_by_loss():
    # `filterAttr` has no loss yet and takes the mean, 2. The shapes weigh 6, 3 and 5.
    losses = {"select": 1.0, "queryName": 5.0, "exist": 2.0, "answerLogic": 0.0}
    curriculum = make_level_sampler(weighting="loss")
    assert compute_frequencies(curriculum.draw(0, losses)) == [
        n / 28 for n in (5, 6, 3, 5, 6, 3, 0, 0, 0, 0)
    ]
    for unusable in (None, {"select": 0.0}):
        assert compute_frequencies(curriculum.draw(0, unusable)) == [1 / 6] * 6 + [0] * 4


def test_pretraining_and_repeating():
    curriculum = make_level_sampler(pretrain=2, repeat=2, weighting="answer")
    names = [curriculum.describe(n) for n in range(curriculum.iterations)]
    assert names == ["random"] * 2 + ["level 1"] * 2 + ["level 2"] * 2 + ["level 4"] * 2
    assert compute_frequencies(curriculum.draw(1)) == [0.1] * 10
    assert not np.array_equal(curriculum.draw(2), curriculum.draw(3))


def test_a_restart_draws_the_same_and_counts_the_same():
    whole, resumed = make_level_sampler(), make_level_sampler()
    drawn = [whole.draw(iteration) for iteration in (0, 1, 2)]
    for iteration in (1, 0, 1):
        assert np.array_equal(resumed.draw(iteration), drawn[iteration])
    assert (resumed.cost, whole.cost) == ((2 * SIZE, 9), (3 * SIZE, 10))
    assert not np.array_equal(make_sampler(seed=1).draw(0), make_sampler(seed=2).draw(0))


def test_it_drives_a_data_loader():
    rows = make_sampler()
    rows.set_epoch(3)
    batches = [batch.tolist() for batch in DataLoader(range(10), batch_size=5, sampler=rows)]
    assert batches == rows.draw(3).reshape(2, 5).tolist()


def test_settings_are_checked():
    with pytest.raises(msgspec.ValidationError, match="repeats"):
        msgspec.convert({"strategy": "levels", "repeats": 2}, Curriculum)
    with pytest.raises(msgspec.ValidationError, match="replay"):
        msgspec.convert({"strategy": "levels", "replay": 1.5}, Curriculum)
    with pytest.raises(UsageError, match="`weighting` has no effect"):
        msgspec.convert({"weighting": "answer"}, Curriculum)
