import numpy as np
import pytest
from PIL import Image

from nmndsl.data import photos
from nmndsl.data.photos import Photos, open_photo
from nmndsl.errors import DataError, UsageError


def make_two_colour_image(size=(40, 60)):
    image = Image.new("RGB", size, "blue")
    image.paste("red", (0, 0, size[0], size[1] // 2))
    return image


def get_edge_pixels(photo):
    return np.array([photo.getpixel((photo.width // 2, y)) for y in (2, photo.height - 3)])


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (3, Image.Transpose.ROTATE_180),
        (6, Image.Transpose.ROTATE_90),
        (8, Image.Transpose.ROTATE_270),
        (5, Image.Transpose.TRANSPOSE),
    ],
)
def test_exif_rotation_is_undone(tmp_path, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    make_two_colour_image().transpose(stored).save(tmp_path / "a.jpg", exif=exif)
    photo = open_photo(tmp_path / "a.jpg")
    assert photo.size == (40, 60)
    assert get_edge_pixels(photo) == pytest.approx(get_edge_pixels(make_two_colour_image()), abs=8)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("CMYK", "jpg"),
        ("CMYK", "tif"),
        ("RGBA", "png"),
        ("P", "gif"),
        ("RGB", "webp"),
        ("L", "jpg"),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, mode, suffix):
    image = make_two_colour_image().convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    photo = open_photo(tmp_path / f"a.{suffix}")
    assert photo.mode == "RGB"
    assert get_edge_pixels(photo) == pytest.approx(get_edge_pixels(image.convert("RGB")), abs=8)


def test_sixteen_bit_grey_keeps_its_level(tmp_path):
    Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)).save(tmp_path / "a.png")
    assert open_photo(tmp_path / "a.png").getpixel((0, 0)) == (100, 100, 100)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_white(tmp_path, mode):
    Image.new(mode, (8, 8), 0).save(tmp_path / "a.png")
    assert open_photo(tmp_path / "a.png").getpixel((0, 0)) == (255, 255, 255)


def test_fifty_megapixels_are_shrunk(tmp_path):
    Image.new("L", (8192, 6144), 90).save(tmp_path / "a.jpg")
    assert open_photo(tmp_path / "a.jpg").size == (1600, 1200)


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(photos, "MAX_PIXELS", 1_000_000)
    Image.new("1", (1001, 1000)).save(tmp_path / "a.png")
    with pytest.raises(DataError, match=r"a\.png: larger than 1 megapixels"):
        open_photo(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("a.jpg", lambda data: b"hello", "not an image"),
        ("a.jpg", lambda data: b"", "not an image"),
        ("a.jpg", lambda data: data[:-400], "damaged or cut short"),
        ("a.heic", lambda data: b"\0\0\0\x18ftypheic", "export the photo as JPEG"),
    ],
)
def test_a_bad_file_gives_a_one_line_error(tmp_path, name, spoil, message):
    Image.effect_noise((64, 64), 50).save(tmp_path / name, "JPEG")
    (tmp_path / name).write_bytes(spoil((tmp_path / name).read_bytes()))
    with pytest.raises(DataError, match=f"{name}: .*{message}") as raised:
        open_photo(tmp_path / name)
    assert "\n" not in str(raised.value)


def test_a_directory_gives_ids_by_file_name(tmp_path):
    for name in ("007.JPG", "b.png", "._b.png", "notes.txt"):
        (tmp_path / name).touch()
    found = Photos(tmp_path)
    assert list(found) == ["007", "b"]
    assert Photos(tmp_path / "b.png").resolve_path(None) == found.resolve_path("b")
    with pytest.raises(UsageError, match="give an image id"):
        found.resolve_path(None)
    with pytest.raises(DataError, match=r"no photos in .* for the image `7`"):
        found.resolve_path("7")
    (tmp_path / "b.jpg").touch()
    with pytest.raises(DataError, match="same image id"):
        Photos(tmp_path)


def test_no_photos(tmp_path):
    with pytest.raises(DataError, match="no photo in this directory"):
        Photos(tmp_path)
    with pytest.raises(DataError, match="no such file"):
        Photos(tmp_path / "a.jpg")
