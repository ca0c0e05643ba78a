import base64
import csv
import json
import pickle

import h5py
import numpy as np
import pytest

from nmndsl.data.features import open_features
from nmndsl.errors import DataError

PIXELS = np.array([[0, 0, 100, 50], [50, 25, 200, 100], [20, 10, 40, 20]], np.float32)
FRACTIONS = [[0, 0, 0.5, 0.5], [0.25, 0.25, 1, 1], [0.1, 0.1, 0.2, 0.2]]
FEATURES = np.random.default_rng(0).random((2, 3, 12_000), np.float32)
COUNTS = {"n1": 3, "02": 2}


@pytest.fixture
def objects(tmp_path):
    info = {}
    for number, (image_id, count) in enumerate(COUNTS.items()):
        info[image_id] = {
            "width": 200,
            "height": 100,
            "objectsNum": count,
            "idx": 1,
            "file": number,
        }
        with h5py.File(tmp_path / f"gqa_objects_{number}.h5", "w") as file:
            file["features"] = np.stack([FEATURES[number] * 0, FEATURES[number]])
            file["bboxes"] = np.stack([PIXELS * 0, PIXELS])
    (tmp_path / "gqa_objects_info.json").write_text(json.dumps(info))
    return tmp_path


@pytest.fixture
def tsv(tmp_path):
    with (tmp_path / "features.tsv").open("w", newline="") as stream:
        for features, (image_id, count) in zip(FEATURES, COUNTS.items(), strict=True):
            arrays = [base64.b64encode(array[:count]).decode() for array in (PIXELS, features)]
            csv.writer(stream, delimiter="\t").writerow(
                [image_id, 100, 200, *"AAAA", count, *arrays]
            )
    return tmp_path / "features.tsv"


def assert_regions(source):
    assert (list(source), source.kind, "2" in source) == (list(COUNTS), "detector", False)
    for features, (image_id, count) in zip(FEATURES, COUNTS.items(), strict=True):
        assert np.array_equal(source[image_id].features, features[:count])
        assert np.allclose(source[image_id].boxes, FRACTIONS[:count])
        assert source.get_appearance(image_id).aspect == 2


@pytest.mark.parametrize("layout", ["objects", "tsv"])
def test_both_layouts_give_unpadded_regions_with_normalized_boxes(layout, request):
    source = open_features(request.getfixturevalue(layout))
    assert_regions(source)
    assert_regions(pickle.loads(pickle.dumps(source)))


def test_a_tsv_field_can_be_longer_than_the_csv_modules_limit(tsv):
    assert len(tsv.read_text().split()[9]) > csv.field_size_limit()
    assert_regions(open_features(tsv.parent))


def test_a_tsv_as_other_scripts_write_it(tsv):
    rows = [line.split("\t") for line in tsv.read_text().splitlines()]
    lines = ["\t".join([*row[:8], *(f"b'{field}'" for field in row[8:])]) for row in rows]
    tsv.write_text("\ufeffimg_id\timg_h\n" + "\n\n".join(lines), encoding="utf-8")
    assert_regions(open_features(tsv))


@pytest.mark.parametrize("missing_byte_count", [3, 10, 34, 130, 64_002, 128_010])
def test_a_truncated_tsv_is_refused_before_any_image_is_read(missing_byte_count, tsv):
    tsv.write_bytes(tsv.read_bytes()[:-missing_byte_count])
    with pytest.raises(DataError, match=r"features\.tsv:2: .*cut short"):
        len(open_features(tsv))


def test_a_truncated_or_missing_hdf5_file_is_reported(objects):
    path = objects / "gqa_objects_1.h5"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match=r"gqa_objects_1\.h5: .*cut short"):
        open_features(objects)
    path.unlink()
    with pytest.raises(DataError, match=r"gqa_objects_1\.h5: no such file"):
        open_features(objects)


@pytest.mark.parametrize("change", [{"idx": 2}, {"idx": -1}, {"objectsNum": 4}, {"width": 0}])
def test_an_index_that_does_not_fit_its_files_is_refused(change, objects):
    path = objects / "gqa_objects_info.json"
    path.write_text(json.dumps({"n1": json.loads(path.read_text())["n1"] | change}))
    with pytest.raises(DataError, match="image n1 is damaged"):
        open_features(objects)["n1"]


def test_non_finite_features_are_refused(objects):
    with h5py.File(objects / "gqa_objects_0.h5", "r+") as file:
        file["features"][1, 0, 0] = np.nan
    with pytest.raises(DataError, match="not finite"):
        open_features(objects)["n1"]


def write_boxes(layout, directory, boxes_by_image):
    """Features in `layout` for images of 200 by 100 pixels, all in one file."""
    boxes = np.array(boxes_by_image, np.float32)
    features = np.ones((*boxes.shape[:2], 4), np.float32)
    if layout == "tsv":
        with (directory / "features.tsv").open("w") as stream:
            for index, arrays in enumerate(zip(boxes, features, strict=True)):
                fields = [base64.b64encode(array).decode() for array in arrays]
                print(index, 100, 200, *"AAAA", boxes.shape[1], *fields, sep="\t", file=stream)
    else:
        with h5py.File(directory / "gqa_objects_0.h5", "w") as file:
            file["features"], file["bboxes"] = features, boxes
        entry = {"width": 200, "height": 100, "objectsNum": boxes.shape[1], "file": 0}
        info = {index: entry | {"idx": index} for index in range(len(boxes))}
        (directory / "gqa_objects_info.json").write_text(json.dumps(info))
    return open_features(directory)


@pytest.mark.parametrize("layout", ["objects", "tsv"])
@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([[[0, 0, 1.01, 0.5]]], [0, 0, 1.01, 0.5]),
        ([[[0, 0, 1, 1]], [[0, 0, 0.5, 0.5]]], [0, 0, 1, 1]),
        ([[[0, 0, 1, 1]], [[0, 0, 50, 50]]], [0, 0, 0.005, 0.01]),
    ],
)
def test_the_box_unit_is_that_of_the_file(layout, boxes, expected, tmp_path):
    assert np.allclose(write_boxes(layout, tmp_path, boxes)["0"].boxes, [expected])


@pytest.mark.parametrize("layout", ["objects", "tsv"])
@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([PIXELS, FRACTIONS], "image 1 has a box in fractions .* image 0 has a box in pixels"),
        ([PIXELS, [*PIXELS[:2], FRACTIONS[0]]], "image 1 has a box in fractions"),
        ([PIXELS[:1], [[150, 50, 20, 20]]], "image 1 .* not x, y, w, h"),
    ],
)
def test_mixed_units_and_sizes_for_corners_are_refused(layout, boxes, message, tmp_path):
    with pytest.raises(DataError, match=message):
        write_boxes(layout, tmp_path, boxes)["1"]


def test_a_repeated_tsv_row_must_be_identical(tsv):
    first, second = tsv.read_text().splitlines()
    tsv.write_text("\n".join([first, second, first]))
    assert_regions(open_features(tsv))
    tsv.write_text("\n".join([first, second, second.replace("02", "n1", 1)]))
    with pytest.raises(DataError, match=r"tsv:3: image n1 has different features at .*tsv:1"):
        len(open_features(tsv))


def test_other_files_are_refused(tmp_path):
    with pytest.raises(DataError, match="not region features"):
        open_features(tmp_path)


def test_the_fingerprint_follows_the_file(tsv):
    before = open_features(tsv).fingerprint
    assert open_features(tsv).fingerprint == before
    tsv.write_bytes(tsv.read_bytes() + b"\n")
    assert open_features(tsv).fingerprint != before


def test_the_real_layouts_agree(gqa):
    objects, table = open_features(gqa / "objects"), open_features(gqa / "sample_obj36.tsv")
    assert len(table) == 8
    for image_id, regions in table.items():
        assert np.allclose(regions.features, objects[image_id].features, rtol=1e-3, atol=1e-4)
        assert np.allclose(regions.boxes, objects[image_id].boxes, atol=1e-3)
