"""The quick ways through a build give what the plain ways give."""

import io
import itertools

import numpy as np
import pytest
from PIL import Image
from pymatreader import read_mat
from scipy.io import savemat

from gtbuild.errors import GtbuildError, blaming
from gtbuild.images import open_photo
from gtbuild.jobs.lockstep import in_lockstep
from gtbuild.readers.single_view.matlab import read_matlab
from gtbuild.readers.single_view.matlab_file import load_variables
from gtbuild.scale.neighbours import nearest_others
from gtbuild.scale.spacing import nearest_distances


def test_tasks_take_turns_and_results_come_in_order_as_early_as_they_can():
    log = []

    def task(name, pauses):
        for step in range(pauses):
            log.append(f"{name}{step}")
            yield
        log.append(f"{name} ends")
        return name

    for name in in_lockstep([task("a", 2), task("b", 0), task("c", 2)]):
        log.append(f"got {name}")
    assert log == ["a0", "b ends", "c0", "a1", "c1", "a ends", "got a", "got b", "c ends", "got c"]


def jpeg(mode="RGB", **options):
    noise = np.random.default_rng(0).integers(0, 256, (13, 17, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).resize((171, 133)).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(jpeg(), id="plain"),
        pytest.param(jpeg(subsampling=0), id="full chroma"),
        pytest.param(jpeg(progressive=True), id="progressive"),
        pytest.param(jpeg(keep_rgb=True), id="rgb"),
        pytest.param(jpeg("L"), id="grey"),
        pytest.param(jpeg("CMYK"), id="cmyk"),
        pytest.param(jpeg().replace(b"\xff\xda", b"\0\0\0\xff\xda"), id="stray bytes"),
    ],
)
def test_a_jpeg_has_pillows_pixels(data, capfd):
    np.testing.assert_array_equal(open_photo(data, "a.jpg").rgb, Image.open(io.BytesIO(data)).convert("RGB"))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("side", [128, 64, 32, 16])
def test_a_thumbnail_has_the_pixels_of_pillows_reduced_decoding(side):
    file = io.BytesIO()
    Image.open(io.BytesIO(jpeg())).resize((128, 128)).save(file, "JPEG")
    reduced = Image.open(file)
    reduced.draft("L", (side, side))
    np.testing.assert_array_equal(open_photo(file.getvalue(), "a.jpg").grey_thumbnail(side), reduced)


def test_a_jpeg_that_is_cut_short_is_refused_also_for_a_thumbnail():
    with pytest.raises(GtbuildError, match=r"a\.jpg.*truncated"):
        open_photo(jpeg()[:-300], "a.jpg").grey_thumbnail(16)


def cell_array(shape, *contents):
    return np.fromiter(contents, object).reshape(shape)


POINTS = np.random.default_rng(0).random((5, 2)) * 100
MATLAB_VARIABLES = {
    **{
        name: POINTS.astype(name)
        for name in ["float64", "float32", "int8", "uint8", "int16", "uint16", "int32", "int64"]
    },
    "one_head": POINTS[:1],
    "column": POINTS[:2, :1],
    "number": 7,
    "nobody": np.empty((0, 2)),
    "cube": np.arange(24.0).reshape(2, 1, 3, 4),
    "complex": POINTS * (1 + 2j),
    "image_info": cell_array((1, 1), {"location": POINTS, "number": 5}),
    "frame": cell_array((1, 3), {"loc": POINTS}, {"loc": POINTS[:1]}, {"loc": np.empty((0, 0))}),
    "table": cell_array((2, 3), POINTS, 1, 2, 3, POINTS[:3], 4),
    "no_cells": cell_array((0, 0)),
    "structs": np.array([(POINTS, 1), (POINTS[:3], 2)], [("loc", object), ("n", object)]),
}


def as_lists(value):
    if isinstance(value, dict):
        return {name: as_lists(item) for name, item in value.items() if not name.startswith("__")}
    if isinstance(value, list):
        return [as_lists(item) for item in value]
    return (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize("compressed", [False, True])
def test_matlab_variables_are_those_that_the_library_reads(tmp_path, compressed):
    path = str(tmp_path / "a.mat")
    savemat(path, MATLAB_VARIABLES, do_compression=compressed)
    assert as_lists(load_variables(path)) == as_lists(read_mat(path))


def test_matlab_text_is_passed_over_and_is_never_points(tmp_path):
    path = str(tmp_path / "a.mat")
    savemat(path, {"note": "12", "heads": POINTS})
    np.testing.assert_array_equal(read_matlab(path).points_xy, POINTS)
    savemat(path, {"annPoints": "12"})
    with pytest.raises(GtbuildError, match="rows of two numbers"):
        read_matlab(path)


def test_a_matlab_file_with_any_byte_changed_is_read_or_refused(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"image_info": MATLAB_VARIABLES["image_info"]})
    sound = path.read_bytes()
    refusals = 0
    for at, byte in itertools.product(range(124, len(sound)), (0, 200)):
        path.write_bytes(sound[:at] + bytes([byte]) + sound[at + 1 :])
        try:
            with blaming(path, "labels"):
                assert read_matlab(str(path)).points_xy.shape == POINTS.shape
        except GtbuildError:
            refusals += 1
    assert refusals > 100


@pytest.mark.parametrize("extent_xy", [(500, 500), (9, 9), (500, 1), (1, 500), (1, 1)])
def test_the_sweep_finds_the_distances_of_a_k_d_tree(extent_xy):
    points_xy = np.random.default_rng(0).integers(0, extent_xy, (400, 2)) * 0.7
    np.testing.assert_allclose(nearest_distances(points_xy, 3), nearest_others(points_xy, 3)[0], rtol=1e-15)
