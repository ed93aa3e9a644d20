"""The parts of the MRF, each against an independent implementation or a known answer."""

import ctypes
import itertools
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import segmentation
from skimage.metrics import adapted_rand_error

from gtbuild.scale import energy, fitted_cue, fitted_unary, graph_cut, network, rings, segments, superpixels
from gtbuild.scale.colour_unary import colour_log_odds
from gtbuild.scale.neighbours import nearest_others
from gtbuild.scale.patches import COARSE, FINE
from gtbuild.scale.perspective import perspective_field
from gtbuild.scale.pyramid import build_pyramid, sample
from gtbuild.scale.watershed import ownership

RGB_TO_COLOURS = np.array([[1, 2, 1], [2, -2, 0], [0, -2, 2]]).T / 4


@pytest.mark.parametrize("seed", range(40))
def test_the_cut_is_the_best_of_all_labellings(seed):
    rng = np.random.default_rng(seed)
    unit = 10.0 ** rng.integers(-6, 9)
    costs, weights = rng.normal(0, 2, 10) * unit, rng.random(20) * unit
    edges = rng.integers(10, size=(20, 2))  # In any order, with loops and repeats.

    def total(labels):
        return labels @ costs + (labels[..., edges[:, 0]] != labels[..., edges[:, 1]]) @ weights

    best = total(np.array(list(itertools.product([False, True], repeat=10)))).min()
    assert total(graph_cut.minimum_cut(costs, edges, weights)) == pytest.approx(best, abs=1e-4 * unit)


@pytest.mark.parametrize(("edges", "weights"), [([], []), ([[0, 1]], [0]), ([[1, 1]], [9])])
def test_without_edges_each_node_takes_its_cheapest_label(edges, weights, monkeypatch):
    monkeypatch.delattr(graph_cut, "_solve")
    assert graph_cut.minimum_cut([-1, 2, 0], edges, weights).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("costs", "edges", "weights"),
    [
        ([1, 1], [[0, 2]], [1]),
        ([1, 1], [[-1, 0]], [1]),
        ([1, 1], [[0, 1]], [-1]),
        ([np.nan, 1], [[0, 1]], [1]),
    ],
)
def test_an_invalid_graph_never_reaches_the_solver(costs, edges, weights):
    with pytest.raises(ValueError, match=r"edge|finite"):
        graph_cut.minimum_cut(costs, edges, weights)


def test_a_ctrl_c_inside_the_solver_stays_a_ctrl_c(monkeypatch):
    def interrupted(*_):
        raise ctypes.ArgumentError("argument 2: KeyboardInterrupt: ")

    monkeypatch.setattr(graph_cut._solver_class(), "set_data_cost", interrupted)
    with pytest.raises(KeyboardInterrupt):
        graph_cut.minimum_cut([-1, 1], [[0, 1]], [5])


def test_sampling_is_bilinear_with_a_repeated_border():
    rng = np.random.default_rng(0)
    image, centres = rng.integers(0, 256, (21, 34, 3), np.uint8), rng.uniform(-3, 37, (70, 2))
    pattern = rng.normal(0, 2, (5, 2))
    x, y = (centres + pattern[:, None] - 0.5).transpose(2, 0, 1)
    planes = (image @ RGB_TO_COLOURS).transpose(2, 0, 1)
    expected = np.stack([ndimage.map_coordinates(p, [y, x], order=1, mode="nearest") for p in planes], axis=1)
    np.testing.assert_allclose(
        sample(build_pyramid(image), centres, np.ones((1, 70)), pattern, 1)[0], expected, atol=0.01
    )


def test_all_levels_of_the_pyramid_line_up():
    ramp = np.broadcast_to(np.arange(0, 254, 2, dtype=np.uint8)[:, None], (99, 127, 3))
    scales = np.array([[1.0], [2], [4], [16]])
    luma = sample(build_pyramid(ramp), np.array([[60.5, 40]]), scales, np.zeros((1, 2)), 1)[:, 0, 0, 0]
    np.testing.assert_allclose(luma, 120, atol=0.01)


def test_basins_are_the_watershed_of_the_distance_transform():
    rng = np.random.default_rng(0)
    pixels = np.unique(rng.integers(0, 400, (60, 2)), axis=0)
    markers = np.zeros((400, 400), int)
    markers[pixels[:, 1], pixels[:, 0]] = np.arange(len(pixels)) + 1
    basins = np.pad(segmentation.watershed(ndimage.distance_transform_edt(markers == 0), markers), 100)
    points = pixels + 0.5
    sizes = np.full(len(points), 40.0)
    _, rivals = nearest_others(points, 8)
    x, y = (points + FINE.offsets_xy[:, None] * sizes[:, None] + 100).astype(int).transpose(2, 0, 1)
    in_basin = ownership(points, sizes, points[rivals], sizes[rivals], FINE.offsets_xy, (400, 400)) > 0.5
    assert 0.3 < in_basin.mean() < 0.8
    assert (in_basin == (basins[y, x] == np.arange(len(pixels)) + 1)).mean() > 0.98


def test_the_wall_between_two_heads_divides_their_gap_by_their_sizes():
    large = (np.array([[100.0, 100]]), np.array([30.0]))
    small = (np.array([[[140.0, 100]]]), np.array([[10.0]]))
    assert ownership(*large, *small, np.float32([[1, 0]]), (200, 200)) == pytest.approx(0.5)


def blocky_patches(grid, count):
    rng = np.random.default_rng(0)
    size = (grid.side, grid.side)
    pictures = [cv2.resize(rng.uniform(0, 255, (7, 7, 3)), size, interpolation=0) for _ in range(count)]
    return pictures, np.stack(pictures, axis=-1).reshape(-1, 3, count).astype(np.float32)


def test_slic_agrees_with_scikit_image():
    # Its seeds lie on whole pixels, so the two can only be close. A square grid is the control.
    grid = replace(FINE, seeds_per_side=16)
    pictures, colours = blocky_patches(grid, 6)
    options = {"n_segments": 256, "max_num_iter": 3, "convert2lab": False, "enforce_connectivity": False}
    theirs = [segmentation.slic(p, compactness=superpixels.COMPACTNESS / 255, **options) for p in pictures]

    def disagreement(grid):
        ours = superpixels.slic(colours, grid).T.reshape(-1, grid.side, grid.side) + 1
        return np.mean([adapted_rand_error(a, b)[0] for a, b in zip(theirs, ours, strict=True)])

    assert disagreement(grid) < min(0.25, disagreement(replace(grid, slic_passes=0)) / 2)


@pytest.mark.parametrize("grid", [COARSE, FINE])
def test_superpixel_means_match_scipy(grid):
    _, colours = blocky_patches(grid, 19)
    labels = superpixels.slic(colours, grid)
    areas, means = superpixels.superpixel_means(colours, labels, grid)
    for head in range(19):
        present, counts = np.unique(labels[:, head], return_counts=True)
        expected = [ndimage.mean(plane, labels[:, head], present) for plane in colours[..., head].T]
        np.testing.assert_allclose(means[present, :, head].T, expected, atol=1e-3)
        np.testing.assert_array_equal(areas[present, head], counts)


def test_borders_are_those_between_neighbouring_pixels():
    _, colours = blocky_patches(FINE, 3)
    labels = superpixels.slic(colours, FINE)
    flat_means = np.zeros((FINE.seeds_per_side**2, 3, 3), np.float32)
    edges, lengths = energy._border_costs(labels, flat_means, FINE)
    nodes = (labels * 3 + np.arange(3)).reshape(FINE.side, FINE.side, 3)
    sideways = np.stack([nodes[:, 1:].ravel(), nodes[:, :-1].ravel()], axis=1)
    downwards = np.stack([nodes[1:].ravel(), nodes[:-1].ravel()], axis=1)
    pairs = np.sort(np.vstack([sideways, downwards]))
    expected, counts = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
    order = np.lexsort(edges.T[::-1])
    np.testing.assert_array_equal(edges[order], expected)
    np.testing.assert_array_equal(lengths[order], counts)


@pytest.mark.parametrize("unary", [colour_log_odds, fitted_unary.fitted_log_odds])
@pytest.mark.parametrize("true_ratio", [0.85, 1.15])
def test_a_segment_follows_the_photo_when_the_expectation_is_wrong(true_ratio, unary):
    disc = FINE.radii < true_ratio
    colours = np.where(disc[:, None], [[30], [0], [0]], [[200], [0], [0]]).astype(np.float32)
    segment = energy.cut_segments(colours, unary(colours, np.ones_like(FINE.radii), FINE), FINE)
    assert (segment & disc).sum() / (segment | disc).sum() > 0.9


def test_a_mirrored_patch_gets_the_mirrored_fine_unary():
    _, colours = blocky_patches(FINE, 2)
    owned = np.ones((len(colours), 2), np.float32)
    mirror = np.arange(len(colours)).reshape(FINE.side, -1)[:, ::-1].ravel()
    expected = fitted_unary.fitted_log_odds(colours, owned, FINE)[mirror]
    np.testing.assert_allclose(
        fitted_unary.fitted_log_odds(colours[mirror], owned, FINE), expected, atol=1e-3
    )


def test_an_elliptic_segment_gives_its_box_with_a_margin():
    x, y = FINE.offsets_xy.T[..., None]
    mask = np.hypot((x - 0.1) / 0.4, (y + 0.2) / 0.6) < 1
    found = segments.Segments(FINE, np.arange(1), np.array([[300, 200]]), np.array([100]), mask, 1.0 * mask)
    half_sides = segments.BOX_MARGIN * np.array([40, 60])
    expected = np.add([310, 180, 310, 180], [*-half_sides, *half_sides])
    np.testing.assert_allclose(segments.segment_boxes(found)[0], expected, atol=0.7)


def test_the_field_recovers_a_perspective_despite_wild_heads():
    rng = np.random.default_rng(0)
    points = rng.random((400, 2)) * (900, 600)
    truth = np.log(8 + points[:, 1] / 20)
    seen = truth + rng.normal(0, 0.15, 400) + 2 * (rng.random(400) < 0.1)
    field, _ = perspective_field(points, seen, np.full(400, 0.15**2), nearest_others(points, 8)[1])
    assert np.abs(field - truth).mean() < 0.06


def test_the_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in network.weights_file("any").parent.glob("*.npz")) <= 300_000


@pytest.fixture
def torch(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[1] / "benchmarks")
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def normalised(colours):
    """(..., 3, N) colours as the fitting scripts feed them: (N, ..., 3)."""
    return np.float32((np.moveaxis(colours, -1, 0) - network.COLOUR_MEAN) / network.COLOUR_SPREAD)


def test_the_numpy_cue_equals_its_trained_twin(torch):
    from fit_head_cue import TrainableCue

    model = TrainableCue()
    rng = np.random.default_rng(0)
    colours = rng.uniform(0, 200, (10 + 2 * fitted_cue.MARGIN, rings.ANGLES, 3, 5)).astype(np.float32)
    log_gaps = rng.uniform(1, 4, (2, 5))
    geometry = fitted_cue.geometry(log_gaps, pairs=5).transpose(2, 0, 1)
    logits, steps_xy = model(torch.tensor(normalised(colours)), torch.tensor(geometry))
    expected = torch.cat([logits[..., None], steps_xy], dim=2).detach().permute(1, 2, 0)
    np.testing.assert_allclose(
        fitted_cue.score_rings(colours, log_gaps, model.exported()), expected, atol=0.01
    )


@pytest.mark.parametrize("name", ["coarse", "fine"])
def test_the_numpy_unary_equals_its_trained_twin(name, torch, monkeypatch):
    from fit_head_mask import PLANS, TrainableUnary

    grid = replace(PLANS[name].grid, also_mirrored=False)
    model = TrainableUnary(grid, PLANS[name].widths)
    monkeypatch.setattr(fitted_unary, "load_weights", lambda _: model.exported())
    _, colours = blocky_patches(grid, 3)
    owned = np.random.default_rng(0).random((grid.side**2, 3), np.float32)
    shape = (3, grid.side, grid.side)
    expected = model(
        torch.tensor(normalised(colours)).reshape(*shape, 3), torch.tensor(owned.T).reshape(shape)
    )
    found = fitted_unary.fitted_log_odds(colours, owned, grid)
    np.testing.assert_allclose(found.T.reshape(shape), expected.detach(), atol=0.03)
