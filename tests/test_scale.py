"""Head sizes through the public function: known answers, awkward input, and the accuracy target."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gtbuild import GtbuildError, estimate_head_boxes, estimate_head_sizes, segment_heads
from gtbuild.scale import METHODS, outline_heads
from gtbuild.scale.boxes import sizes_from_boxes
from gtbuild.scale.neighbours import mean_neighbour_distance
from gtbuild.scale.refinement import Boxes, refined

REPOSITORY = Path(__file__).resolve().parents[1]
BOXED_PHOTOS = REPOSITORY.parent / "shared/data/head-boxes/check"
MRFS = ("mrf", "mrf-plain")


def drawn_heads(sizes_px, pitch_px):
    """Dark discs on a light ground, in rows of six. Their even spacing says nothing about their size."""
    places = np.arange(len(sizes_px))
    points = np.column_stack([places % 6 + 0.5, places // 6 + 0.5]) * pitch_px
    cells = []
    for size in sizes_px:
        cover = np.clip(
            size / 2 + 0.5 - np.hypot(*np.indices((pitch_px, pitch_px)) + 0.5 - pitch_px / 2), 0, 1
        )
        cells.append(np.uint8((190, 180, 170) - 145 * cover[..., None]))
    image = np.vstack([np.hstack(cells[start : start + 6]) for start in range(0, len(cells), 6)])
    return image, points


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize("heads", [2, 3, 4, 200])
def test_knn_is_the_mean_distance_to_three_neighbours(heads):
    points = np.random.default_rng(heads).random((heads, 2)) * 500
    expected = np.sort(cdist(points, points))[:, 1:4].mean(axis=1)
    np.testing.assert_allclose(estimate_head_sizes(None, points, "knn"), expected)
    np.testing.assert_allclose(mean_neighbour_distance(points, 1), np.sort(cdist(points, points))[:, 1])


def test_fixed_and_lone_heads_give_the_usual_15_px_kernel():
    assert 0.3 * estimate_head_sizes(None, [[1, 2], [3, 4]], "fixed") == pytest.approx([15, 15])
    assert 0.3 * estimate_head_sizes(None, [1, 2], "knn") == pytest.approx([15])


def test_knn_loads_none_of_the_mrf():
    code = (
        "import sys, gtbuild; gtbuild.estimate_head_sizes(None, [[0, 0], [3, 4]], 'knn');"
        "assert not {'scipy.spatial', 'cv2', 'gco', 'skimage', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_graph_cut_changes_nothing_in_numpy_or_the_process():
    code = """
import os, signal, sys, numpy
def state():
    names = {"int", "float"} & set(vars(numpy))
    return names, dict(os.environ), signal.getsignal(signal.SIGINT), sys.unraisablehook, numpy.geterr()
before = state()
from gtbuild.scale.graph_cut import minimum_cut
assert minimum_cut([-2, 1], [[0, 1]], [5]).all() and "gco" in sys.modules
assert state() == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_empty_boxes_borrow_from_nearby_boxes_or_neighbours():
    points = np.array([[0, 0], [3, 0], [6, 0], [9, 0], [900, 0]], float)
    boxes = np.array([10.0, 0, 12, 14, 99])
    assert sizes_from_boxes(points, boxes).tolist() == [10, 12, 12, 14, 99]
    assert boxes[1] == 0
    assert sizes_from_boxes(points[:2], np.array([7, -1])).tolist() == [7, 7]
    assert sizes_from_boxes(points[:2], np.zeros(2)).tolist() == [3, 3]
    assert sizes_from_boxes(points[:0], np.zeros(0)).shape == (0,)


@pytest.mark.parametrize("method", MRFS)
@pytest.mark.parametrize("smallest_px", [5, 20, 120])
def test_drawn_heads_are_measured_near_and_far(method, smallest_px):
    truth = smallest_px * np.geomspace(1, 2.5, 4).repeat(6)
    ratios = estimate_head_sizes(*drawn_heads(truth, 5 * smallest_px), method) / truth
    # Drawn boxes leave a margin around a head, and the fitted cue has learnt it.
    assert 0.85 < np.median(ratios) < 1.3
    assert np.abs(np.log(ratios / np.median(ratios))).mean() < 0.1


@pytest.mark.parametrize("method", MRFS)
def test_a_clear_head_may_differ_from_its_neighbours(method):
    truth = np.where(np.arange(24) == 8, 48, 24)
    sizes = estimate_head_sizes(*drawn_heads(truth, 90), method)
    assert sizes[8] > 1.4 * np.median(sizes)


@pytest.mark.parametrize("method", MRFS)
def test_outlines_and_boxes_follow_drawn_discs(method):
    truth = np.geomspace(30, 70, 18)
    image, centres = drawn_heads(truth, 150)
    clicks = centres + truth[:, None] * (0.05, -0.05)
    boxes, labels = outline_heads(image, clicks, method)
    np.testing.assert_array_equal(boxes, estimate_head_boxes(image, clicks, method))
    assert labels.shape == image.shape[:2] and labels.dtype == np.int32
    assert labels[tuple(clicks.astype(int).T[::-1])].tolist() == list(range(18))
    is_disc = image[..., 0] < 118
    assert (is_disc & (labels >= 0)).sum() / (is_disc | (labels >= 0)).sum() > 0.9
    true_boxes = np.hstack([centres - truth[:, None] / 2, centres + truth[:, None] / 2])
    assert (np.abs(boxes - true_boxes) / truth[:, None]).max() < 0.12


def test_a_box_moves_towards_its_click_and_the_shape_of_the_photos_heads():
    square = Boxes.from_corners(np.array([[10.0, 20, 30, 40]]))
    x0, y0, x1, y1 = refined(square, np.array([[30.0, 30]]), photo_log_aspect=np.log(16)).corners()[0]
    assert ((x0 + x1) / 2, (y0 + y1) / 2) == pytest.approx((21, 30))
    assert (y1 - y0) / (x1 - x0) == pytest.approx(2)
    assert (y1 - y0) * (x1 - x0) == pytest.approx(20.3**2)


def test_rules_that_never_see_the_photo_give_no_outlines():
    with pytest.raises(GtbuildError, match="finds no outlines"):
        estimate_head_boxes(noise(8, 8), [[1, 1]], "knn")


AWKWARD_POINTS = {
    "none": np.empty((0, 2)),
    "none, flat": np.empty((0, 0)),
    "one, flat": [5, 6],
    "two": [[5, 6], [20, 9]],
    "three": [[5, 6], [20, 9], [11, 25]],
    "identical": [[7, 7]] * 12,
    "nearly identical": 7 + 1e-5 * np.arange(24).reshape(12, 2),
    "in a row": [[x, 10] for x in range(0, 40, 2)],
    "in a column": [[10, y] for y in range(0, 30, 2)],
    "on and past the border": [[0, 0], [47, 33], [-0.17, 33], [49, -2], [1e9, -1e9]],
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape_hw", [(33, 47), (1, 1), (2, 300)])
@pytest.mark.parametrize("points", AWKWARD_POINTS.values(), ids=AWKWARD_POINTS)
def test_awkward_heads_get_finite_sizes(points, shape_hw):
    for image in (noise(*shape_hw), np.zeros(shape_hw, np.uint8)):
        for method in METHODS:
            sizes = estimate_head_sizes(image, points, method)
            assert sizes.shape == (np.size(points) // 2,)
            assert np.isfinite(sizes).all() and (sizes >= 1).all()
        boxes, labels = outline_heads(image, points)
        assert boxes.shape == (len(sizes), 4)
        assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= shape_hw[::-1]).all()
        assert (boxes[:, 2:] - boxes[:, :2] >= 1).all()
        assert labels.max() < len(sizes)


@pytest.mark.parametrize("method", MRFS)
def test_order_and_repeats_of_the_labels_change_no_size(method):
    rng = np.random.default_rng(1)
    image, points = noise(200, 300), rng.random((450, 2)) * (300, 200)
    again = np.append(rng.permutation(450), [3, 3, 70])
    sizes = estimate_head_sizes(image, points, method)
    np.testing.assert_array_equal(estimate_head_sizes(image, points[again], method), sizes[again])


def test_of_repeated_clicks_the_first_has_the_outline():
    image, points = drawn_heads(np.full(6, 20), 50)
    assert np.unique(segment_heads(image, points[[0, 1, 0, 2]])).tolist() == [-1, 0, 1, 3]


def test_every_form_of_a_photo_gives_the_same_sizes():
    image, points = drawn_heads(np.geomspace(8, 20, 12), 30)
    grey = image[..., 0]
    rgb = np.dstack([grey] * 3)
    frozen = rgb.copy()
    frozen.flags.writeable = False
    expected = estimate_head_sizes(rgb, points)
    forms = [
        grey,
        grey[..., None],
        np.dstack([rgb, 255 - grey]),
        frozen,
        rgb.tolist(),
        np.asfortranarray(rgb),
    ]
    forms += [rgb[..., ::-1], rgb / 255, rgb.astype(np.float32), rgb.astype(np.uint16) * 257]
    for form in forms:
        np.testing.assert_array_equal(estimate_head_sizes(form, points.tolist()), expected)


@pytest.mark.parametrize(
    ("image", "points", "method", "cause"),
    [
        (noise(8, 8), [[1, 1]], "MRF2", "unknown head-size method"),
        (noise(8, 8), [[1, 1, 1]], "mrf", "shape"),
        (noise(8, 8), [[1, 1], [np.nan, 1]], "knn", "row 2"),
        (None, np.broadcast_to(0.0, (1_000_001, 2)), "fixed", "limit"),
        (None, [[1, 1]], "mrf", "need the photo"),
        ("photo.jpg", [[1, 1]], "mrf", "array of numbers"),
        ([[1, 2], [3]], [[1, 1]], "mrf", "array of numbers"),
        (np.zeros((3, 8, 8)), [[1, 1]], "mrf", "shape"),
        (np.zeros((0, 8, 3)), [[1, 1]], "mrf", "shape"),
        (np.full((8, 8), np.nan), [[1, 1]], "mrf", "values"),
        (np.full((8, 8), -2.1), [[1, 1]], "mrf", "values"),
        (np.broadcast_to(np.uint8(0), (60_000, 60_000)), [[1, 1]], "mrf", "limit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(image, points, method, cause):
    with pytest.raises(GtbuildError, match=cause):
        estimate_head_sizes(image, points, method)


@pytest.mark.skipif(not BOXED_PHOTOS.exists(), reason="the boxed photos are not at hand")
def test_accuracy_on_boxed_photos(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    from score_head_sizes import RULES, score

    methods = {
        name: lambda image, points, name=name: estimate_head_sizes(image, points, name) for name in MRFS
    }
    scores = score(BOXED_PHOTOS, RULES | methods)
    for kind, method, most in (("heads", "mrf", 0.5), ("faces", "mrf", 0.6), ("heads", "mrf-plain", 0.75)):
        assert scores[kind][method][0] <= most * min(scores[kind][rule][0] for rule in RULES)
    assert scores["heads"]["mrf"][1] == pytest.approx(1, abs=0.1)


@pytest.mark.skipif(not BOXED_PHOTOS.exists(), reason="the boxed photos are not at hand")
def test_boxes_on_boxed_photos(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    from score_head_boxes import score

    assert score(BOXED_PHOTOS, estimate_head_boxes) >= 0.765


def test_outlines_of_a_drawn_crowd(monkeypatch):
    monkeypatch.setenv(
        "OMP_NUM_THREADS", "1"
    )  # The benchmark sets it on import. This undoes that afterwards.
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    from head_sizes import mask_ious

    ious, _ = mask_ious(seed=1, method="mrf")
    assert ious.mean() >= 0.85
