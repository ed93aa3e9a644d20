"""Data set layouts, labels and images, through the command."""

import io
import json
import struct

import h5py
import numpy as np
import pytest
from helpers import refused, run, scale_maps, texture, write, write_qnrf
from PIL import Image, ImageOps

from gtbuild import density_map, open_shards
from gtbuild.fingerprint import MAX_DIFFERING_BITS, copy_groups
from gtbuild.images import load_photo

OWN = 'format = "mat"\nimages = ["images/{id}.{image}"]\nlabels = ["labels/{id}.mat"]\n'


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def command(root, dataset, *more):
    if "\n" in dataset:
        dataset = write(root.parent / "own.toml", dataset)
    return scale_maps(root, root.parent / "out", *more, dataset=dataset)


def build(root, dataset, *more):
    return run(*command(root, dataset, *more)), open_shards(root.parent / "out")


def one_photo(root, points, image=None, name="a.png"):
    write(root / "images" / name, image or texture())
    write(root / "labels" / f"{name.rpartition('.')[0]}.mat", {"annPoints": np.array(points, float)})


def test_near_misses_move_and_far_points_drop(root):
    one_photo(root, [(-0.17, 5), (64, 5), (165, 5), (9, 9), (9, 9)])
    output, (sample,) = build(root, OWN)
    assert (sample.count, sample.labelled_count) == (4, 5)
    assert sample.bands.sum() == pytest.approx(4)
    assert sample.points_xy[:2, 0] == pytest.approx([0, 64]) and sample.points_xy[1, 0] < 64
    assert np.isfinite(sample.head_sizes).all()
    for note in ("2 points moved", "1 points dropped", "1 duplicate"):
        assert note in output


@pytest.mark.parametrize("method", ["mrf", "mrf-plain", "knn", "fixed"])
def test_few_heads_and_heads_on_a_line(root, method):
    for heads in (0, 1, 2, 3, 9):
        one_photo(root, [(5 + 6 * n, 20) for n in range(heads)], texture(heads), f"{heads}.png")
    samples = build(root, OWN, "--scale", method)[1]
    assert [sample.bands.sum() for sample in samples] == pytest.approx([0, 1, 2, 3, 9])
    assert all((sample.head_sizes > 0).all() for sample in samples)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([(1, 2), (np.nan, 3)], "row 2"),
        ([(5, 35), (15, 30), (3, 3)], "(y, x)"),
        ([(0.2, 0.5), (0.9, 0.1)], "[0, 1]"),
        ([(5, 5), (90, 90), (80, 70)], "over half"),
    ],
)
def test_own_labels_that_cannot_be_right(root, points, cause):
    one_photo(root, points, texture(0, (20, 40)))
    output = refused(*command(root, OWN))
    assert cause in output and "a.mat" in output


def test_a_named_set_drops_what_own_data_refuses(root):
    write_qnrf(root, 1)
    write(root / "Train/img_0001_ann.mat", {"annPoints": [(5, 5), (90, 90), (80, 70)]})
    assert build(root, "QNRF")[1][0].count == 1


@pytest.mark.parametrize("heads", [2, 3])
def test_matlab_v73(root, heads):
    points = np.array([(1.5, 20), (30, 4), (7, 8)])[:heads]
    one_photo(root, [])
    with h5py.File(root / "labels/a.mat", "w", userblock_size=512) as file:
        file["annPoints"] = points.T
        file["annPoints"].attrs["MATLAB_class"] = np.bytes_("double")
    with open(root / "labels/a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    np.testing.assert_array_equal(build(root, OWN)[1][0].points_xy, points)


def test_unpaired_files_are_reported_and_never_empty_by_accident(root):
    write_qnrf(root)
    (root / "Train/img_0001.jpg").unlink()
    (root / "Train/img_0002_ann.mat").unlink()
    output, samples = build(root, "qnrf")
    assert len(samples) == 1 and "img_0001_ann.mat" in output and "img_0002.jpg" in output
    assert [sample.count for sample in build(root, "qnrf", "--unlabelled", "empty")[1]] == [0, 5]


def test_wrapping_folders_letter_case_and_strays(root):
    inner = root / "images" / "set"
    one_photo(inner, [(7, 8)], name="a_images é.JPG")
    (inner / "labels").rename(inner / "LABELS")
    for stray in ("Thumbs.db", ".DS_Store", "._a.jpg", "show.m"):
        write(inner / "images" / stray, b"x")
    write(root / "__MACOSX/images/b.jpg", b"x")
    (inner / "loop").symlink_to(root)
    (sample,) = build(root, OWN)[1]
    assert sample.name == "images/a_images é.JPG" and sample.points_xy.tolist() == [[7, 8]]


def test_two_copies_of_a_set_are_refused(root):
    write_qnrf(root / "old")
    write_qnrf(root / "new")
    assert "several data sets" in refused(*command(root, "qnrf"))


def test_missing_data_says_where_it_looked(tmp_path, monkeypatch):
    monkeypatch.setenv("GTBUILD_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    output = refused("scale-maps", "--dataset", "qnrf")
    assert str(tmp_path / "UCF-QNRF_ECCV18") in output and "crcv.ucf.edu" in output and "--root" in output
    write_qnrf(tmp_path / "ucf-qnrf_eccv18")
    run("scale-maps", "--dataset", "qnrf")
    assert len(open_shards("shards/qnrf-scale-maps")) == 3


def test_jhu_boxes_and_empty_files(root):
    for split, text in (("train", "10 10 4 9 1 0\r\n\n12 10 0 0 1 0\n50 40 9 4 1 0\n"), ("val", "")):
        write(root / split / "images/0001.jpg", texture(len(split)))
        write(root / split / "gt/0001.txt", text)
    output, (train, val) = build(root, "jhu", "--scale", "boxes")
    assert train.head_sizes.tolist() == [6, 6, 6] and "1 boxes of size zero" in output
    assert (val.split, val.count) == ("val", 0)


def test_nwpu_skips_its_unlabelled_test_photos(root):
    for number, split in enumerate(("train", "val", "test"), 1):
        write(root / f"images/000{number}.jpg", texture(number))
        write(root / f"{split}.txt", f"000{number} 1 0\n")
    write(root / "jsons/0001.json", json.dumps({"points": [[9, 8]], "boxes": [[5, 4, 13, 12]]}))
    write(root / "mats/0001.mat", {"annPoints": [[9, 8]]})
    write(root / "mats/0002.mat", {"annPoints": np.empty((0, 0))})
    output, samples = build(root, "nwpu", "--scale", "boxes", "--unlabelled", "empty")
    assert [(s.split, s.head_sizes.tolist()) for s in samples] == [("train", [8]), ("val", [])]
    assert "0003.jpg" in output


def test_listed_ids_without_a_photo_are_recorded_in_a_fixed_order(root):
    ids = [f"{number:04}" for number in range(1, 20)]
    write(root / "images/0001.jpg", texture())
    write(root / "train.txt", "\n".join(ids))
    write(root / "jsons/0001.json", json.dumps({"points": [[9, 8]]}))
    assert build(root, "nwpu")[1].skipped == {"listed ids without a photo": ids[1:]}


@pytest.mark.parametrize("form", ["L", "RGBA", "P", "CMYK", "I;16"])
def test_colour_modes_equal_their_rgb(root, form):
    grey = texture().convert("L")
    image = Image.fromarray(np.array(grey, np.uint16) * 257) if form == "I;16" else grey.convert(form)
    points = [(20, 20), (40, 30), (50, 9)]
    one_photo(root, points, grey.convert("RGB"), "a.png")
    one_photo(root, points, image, "b.tif" if form == "CMYK" else "b.png")
    plain, other = build(root, OWN, "--scale", "mrf")[1]
    np.testing.assert_array_equal(other.image, plain.image)
    np.testing.assert_array_equal(other.bands, plain.bands)


def tagged(image, orientation, kind="JPEG"):
    data = io.BytesIO()
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.save(data, kind, exif=exif, quality=95)
    return data.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_upright_pictures_agree_with_pillow(tmp_path, orientation, kind):
    path = write(tmp_path / "a", tagged(texture(), orientation, kind))
    photo = load_photo(path)
    expected = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))))
    assert photo.shape_hw == expected.shape[:2]
    np.testing.assert_array_equal(photo.rgb, expected)


@pytest.mark.parametrize("long_side", [0, 50])
@pytest.mark.parametrize("frame", ["stored", "upright"])
@pytest.mark.parametrize("orientation", [3, 5, 6, 8])
def test_heads_land_on_heads_under_exif(root, orientation, frame, long_side):
    pixels = np.zeros((81, 203, 3), np.uint8)
    pixels[10:26, 160:176] = 255
    data = tagged(Image.fromarray(pixels), orientation)
    shown = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data)))) if frame == "upright" else pixels
    one_photo(root, [np.argwhere(shown[..., 0] > 128).mean(axis=0)[::-1] + 0.5], data, "a.jpg")
    (sample,) = build(root, OWN + f'label_frame = "{frame}"\n', "--max-long-side", long_side)[1]
    light = np.maximum(sample.image[..., 0] - 20.0, 0)
    centre = (np.indices(light.shape)[::-1] * light).sum(axis=(1, 2)) / light.sum() + 0.5
    assert sample.shape_hw == light.shape and sample.points_xy[0] == pytest.approx(centre, abs=0.15)


def test_labels_of_the_other_exif_frame_are_refused(root):
    one_photo(root, [*[(60, 5)] * 5, *[(5, 5)] * 9, (-9, 9)], tagged(texture(), 6), "a.jpg")
    assert "only as stored" in refused(*command(root, OWN))


def test_resizing(root):
    write(root / "Test/img_1.jpg", texture(0, (300, 4096)))
    write(root / "Test/img_1_ann.mat", {"annPoints": [[4000, 100]]})
    (sample,) = build(root, "qnrf")[1]
    assert sample.image.shape == (150, 2048, 3) and sample.points_xy.tolist() == [[2000, 50]]
    assert build(root, "qnrf", "--short-side", "600,2048", "--overwrite")[1][0].shape_hw == (600, 8192)
    (sample,) = build(root, "qnrf", "--max-long-side", 0, "--overwrite")[1]
    assert sample.image_bytes == (root / "Test/img_1.jpg").read_bytes()


def test_limits_are_named(root):
    write_qnrf(root, 2)
    data = bytearray((root / "Train/img_0001.jpg").read_bytes())
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 60000, 60000)
    write(root / "Train/img_0001.jpg", bytes(data))
    write(root / "Train/img_0002_ann.mat", {"annPoints": np.ones((1_000_001, 2), np.uint8)})
    output = refused(*command(root, "qnrf"))
    assert "limit of 250,000,000 pixels" in output and "limit of 1,000,000" in output


def test_a_side_too_long_for_jpeg_is_named(root):
    one_photo(root, [(5, 2)], Image.new("L", (40_000, 2)))
    output = refused(*command(root, OWN, "--short-side", "4,8"))
    assert "a.png: a side of 80,000 px" in output and "--max-long-side" in output


def test_deeply_nested_json(root):
    write(root / "images/0001.jpg", texture())
    write(root / "train.txt", "0001")
    write(root / "jsons/0001.json", "[" * 100_000 + "]" * 100_000)
    assert "0001.json: nested deeper than the limit" in refused(*command(root, "nwpu"))


def test_the_two_usual_kernels_and_band_options(root):
    one_photo(root, [(10, 10), (20, 10), (30, 10), (60, 10)])
    (sample,) = build(root, OWN, "--band-edges", "18,25,30")[1]
    assert sample.sigmas_px == pytest.approx(0.3 * np.array([80, 60, 60, 120]) / 3)
    assert sample.bands.sum(axis=(1, 2)) == pytest.approx([0, 2, 1, 1])
    (sample,) = build(root, OWN, "--scale", "fixed", "--bands", "per-image", "--stride", 1, "--overwrite")[1]
    np.testing.assert_allclose(sample.density, density_map(sample.points_xy, 15, (48, 64)), rtol=1e-5)
    assert sample.bands.sum(axis=(1, 2)) == pytest.approx([1, 1, 1, 1])


def test_a_resized_copy_in_another_split_is_reported(root):
    write_qnrf(root)
    write(root / "Train/img_0002.jpg", texture(2, (480, 640)))
    write(root / "Test/img_0009.png", texture(2, (480, 640)).resize((200, 150)))
    write(root / "Test/img_0009_ann.mat", {"annPoints": [[5, 5]]})
    output, samples = build(root, "qnrf")
    assert "Test/img_0009.png, Train/img_0002.jpg" in output and samples.copies() == [[1, 3]]


def test_copies_are_found_among_many_fingerprints():
    random = np.random.default_rng(0)
    bits = random.integers(0, 2, (4000, 256), np.uint8)
    for copy in range(100):
        bits[3000 + copy] = bits[copy]
        bits[3000 + copy, random.choice(256, MAX_DIFFERING_BITS + copy % 2, replace=False)] ^= 1
    groups = copy_groups([row.tobytes() for row in np.packbits(bits, axis=1)])
    assert groups == [[copy, 3000 + copy] for copy in range(0, 100, 2)]


@pytest.mark.parametrize(
    ("text", "cause"), [("colour = 1\n", "unknown key"), ('folds = "5"\n', "not of type"), ("[\n", "TOML")]
)
def test_bad_manifests(root, text, cause):
    assert cause in refused(*command(root, text))


def test_a_damaged_matlab_file_is_refused_and_crashes_nothing(root):
    path = write_qnrf(root, 1) / "Train/img_0001_ann.mat"
    data = bytearray(path.read_bytes())
    data[data.index(b"annPoints") + 16] = 200  # The type of its numbers, which SciPy would look up blindly.
    path.write_bytes(data)
    assert "img_0001_ann.mat: is cut short, damaged" in refused(*command(root, "qnrf"))
