"""Homographies, warps and matching maps, on arrays."""

import numpy as np
import pytest
from scipy.optimize import least_squares

from gtbuild.demo.square import SHAPE_HW, place_cameras, place_heads
from gtbuild.multiview import distance
from gtbuild.multiview.geometry import DUMMY, Status, normalise, transfer, warp
from gtbuild.multiview.matching import matching_maps
from gtbuild.multiview.pair import fit_least_squares, fit_robustly
from gtbuild.multiview.refine import SCALE_OVER_MEDIAN_ERROR, errors_px
from gtbuild.multiview.rig import fit_rig
from gtbuild.multiview.tracks import Tracks
from gtbuild.points import inside

H = np.array([[0.8, 0.2, 0.1], [-0.1, 0.7, -0.05], [0.1, 0.2, 1]])
HALF_SIZE = np.array([320.0, 180.0])
both_fits = pytest.mark.parametrize("fit", [fit_least_squares, fit_robustly])


def scatter(count, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 2))


def noise(count, px, seed=1):
    return np.random.default_rng(seed).normal(0, px, (count, 2)) / HALF_SIZE


@both_fits
@pytest.mark.parametrize("count", [4, 5, 60])
def test_a_known_homography_is_recovered(fit, count):
    found = fit(scatter(count), transfer(scatter(count), H), SHAPE_HW)
    assert (found.status, found.pairs) == (Status.FITTED, count)
    np.testing.assert_allclose(found.matrices[0], H, atol=1e-4)
    np.testing.assert_allclose(transfer(transfer(scatter(9), H), found.matrices[1]), scatter(9), atol=1e-4)


@both_fits
def test_a_centre_beyond_the_horizon_has_a_last_entry_of_minus_one(fit):
    truth = np.array([[0.5, 0, 0], [0, -0.5, 0.5], [0, 4, -1]])
    source = scatter(40) * (0.8, 0.25) + (0, 0.7)
    found = fit(source, transfer(source, truth), SHAPE_HW).matrices[0]
    np.testing.assert_allclose(found, truth, atol=1e-4)
    assert (np.abs(transfer(np.array([[0.1, -0.9]]), found)) > 1).all()  # Mirrored, it would be inside.
    assert not warp(np.ones((40, 40)), found)[:20].any()


@both_fits
@pytest.mark.parametrize(
    ("source", "status"),
    [
        (scatter(0), Status.NO_OVERLAP),
        (scatter(1), Status.TOO_FEW_PAIRS),
        (scatter(3), Status.TOO_FEW_PAIRS),
        (np.tile(scatter(3), (50, 1)) + noise(150, 0.5, 2), Status.TOO_FEW_PAIRS),
        (scatter(8)[:, :1] * (1, 0.5), Status.DEGENERATE),
        (scatter(300)[:, :1] * (1, 0.5) + noise(300, 1, 2), Status.DEGENERATE),
        (scatter(300)[:, :1] * (1, 0.5) + noise(300, 3, 2), Status.DEGENERATE),
        (np.vstack([scatter(8)[:, :1] * (1, 0.5), (0, 0.9)]), Status.DEGENERATE),
    ],
)
def test_too_little_evidence_gives_the_dummy(fit, source, status):
    on_line = source if len(source) < 300 else source[:, :1] * (1, 0.5)
    found = fit(source, transfer(on_line, H) + noise(len(source), 0.5), SHAPE_HW)
    assert found.status == status
    np.testing.assert_array_equal(found.matrices, [[[0, 0, -10], [0, 0, -10], [0, 0, 1]]] * 2)


def test_the_robust_fit_agrees_with_scipy():
    source = scatter(400)
    target = transfer(source, H) + noise(400, 3)
    target[:40] = scatter(40, 5)
    found = fit_robustly(source, target, SHAPE_HW)

    def errors(entries):
        return errors_px(np.append(entries, 1).reshape(3, 3), source, target, HALF_SIZE)

    scale = SCALE_OVER_MEDIAN_ERROR * found.residuals_px[0]
    expected = least_squares(errors, H.ravel()[:8], loss="cauchy", f_scale=scale).x
    np.testing.assert_allclose(found.matrices[0].ravel()[:8], expected, atol=2e-3)
    np.testing.assert_allclose(found.matrices[0], H, atol=1e-2)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("swapped", [4, 12, 100])
def test_swapped_ids_invent_no_overlap(seed, swapped):
    heads = np.full((2, 4000, 2), np.nan)
    heads[0, : 2000 + swapped], heads[1, 2000:] = scatter(2000 + swapped, seed), scatter(2000, seed + 50)
    np.testing.assert_array_equal(fit_robustly(*heads, SHAPE_HW).matrices[0], DUMMY)


def test_an_overlap_holds_when_only_a_tenth_of_the_heads_were_paired():
    heads = np.full((2, 3800, 2), np.nan)
    heads[0, :2000], heads[1, 1800:] = scatter(2000), transfer(scatter(2000, 7), H)
    heads[1, 1800:2000] = transfer(heads[0, 1800:2000], H)
    np.testing.assert_allclose(fit_robustly(*heads, SHAPE_HW).matrices[0], H, atol=1e-4)


def square_tracks(frames=30, cameras=4):
    random = np.random.default_rng(3)
    rig = place_cameras(random, cameras)
    world = place_heads(random, 60 * frames)
    pixels = [camera.project(world)[0] for camera in rig]
    heads = np.stack([np.where(inside(p, SHAPE_HW)[:, None], normalise(p, SHAPE_HW), np.nan) for p in pixels])
    return Tracks(heads, np.arange(len(world)) // 60, np.arange(len(world)) % 60, frames, SHAPE_HW)


@pytest.mark.parametrize("moved", [range(15, 30), range(8, 12), range(28, 30)])
def test_a_moved_camera_gets_homographies_of_its_own(moved):
    tracks = square_tracks()
    training = np.arange(30) < 24
    still = fit_rig(square_tracks(), training)
    tracks.heads[2, np.isin(tracks.frame, moved)] += (0.06, 0)
    rig = fit_rig(tracks, training)
    assert not still.poses.any() and len(still.suspects) == 0
    assert np.argwhere(rig.poses != rig.poses[:, :1]).tolist() == [[2, frame] for frame in moved]
    before, after = rig.arrays["homographies"][rig.period[[0, moved[0]]]]
    np.testing.assert_array_equal(after[0, 1], still.arrays["homographies"][0, 0, 1])
    centre = np.zeros((1, 2))
    assert transfer(centre, after[0, 2])[0] - transfer(centre, before[0, 2])[0] == pytest.approx(
        (0.06, 0), abs=0.01
    )


def test_a_move_shows_against_cameras_near_head_height():
    random = np.random.default_rng(0)
    high = random.uniform(-0.8, 0.8, (1200, 2))
    low = [high * (1, 0.02) + noise(1200, 0.7, seed) for seed in (1, 2)]  # The crowd is a thin band.
    tracks = Tracks(np.stack([high, *low]), np.arange(1200) // 40, np.arange(1200) % 40, 30, SHAPE_HW)
    tracks.heads[0, 600:] += (0.1, 0)
    assert np.argwhere(np.diff(fit_rig(tracks, np.ones(30, bool)).poses)).tolist() == [[0, 14]]


def test_scrambled_test_frames_change_no_homography():
    tracks = square_tracks()
    training = np.arange(30) < 20
    tracks.heads[1, 1200:] = np.random.default_rng(0).permutation(tracks.heads[1, 1200:])
    rig = fit_rig(tracks, training)
    np.testing.assert_array_equal(
        rig.arrays["homographies"], fit_rig(square_tracks(), training).arrays["homographies"]
    )
    assert rig.suspects[:, 0].min() >= 20 and (rig.suspects[:, 2:4] == 1).any(axis=1).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_identity_returns_its_input(dtype):
    values = np.random.default_rng(0).uniform(0, 255, (95, 169, 3)).astype(dtype)
    np.testing.assert_array_equal(warp(values, np.eye(3)), values)
    assert not warp(values, DUMMY).any()


def test_warping_brings_view_j_onto_view_i():
    map_j = np.zeros((10, 20), np.float32)
    map_j[4, 12] = 1
    five_cells_right = np.array([[1, 0, 0.5], [0, 1, 0], [0, 0, 1]])
    assert np.argwhere(warp(map_j, five_cells_right)).tolist() == [[4, 7]]


@pytest.mark.parametrize(("stride", "head_size"), [(1, 6), (4, 6), (8, 2), (4, 20)])
def test_matching_maps_against_a_plain_loop(stride, head_size):
    random = np.random.default_rng(stride)
    ids = [random.choice(12, count, replace=False) for count in (7, 5, 0)]
    points = [random.uniform(0, (47, 33), (len(view), 2)) for view in ids]
    maps = matching_maps(points, ids, (33, 47), stride, head_size)
    rows, columns = np.indices(maps["matching"].shape[2:])
    for i, j in np.ndindex(3, 3):
        seen, unseen = np.zeros((2, *rows.shape), bool)
        for (x, y), person in zip(points[i], ids[i], strict=True):
            mark = np.hypot((columns + 0.5) * stride - x, (rows + 0.5) * stride - y) <= head_size / 2
            mark[int(y // stride), int(x // stride)] = True
            (seen if person in ids[j] else unseen)[mark] = True
        np.testing.assert_array_equal(maps["matching"][i, j], seen)
        np.testing.assert_array_equal(maps["unmatched"][i, j], unseen & ~seen)


def test_distance_from_calibration_and_from_heads():
    random = np.random.default_rng(0)
    (camera,) = place_cameras(random, 1)
    feet = place_heads(random, 900) * (1, 1, 0)
    pixels, depth = camera.project(feet)
    seen = inside(pixels, SHAPE_HW)
    cells = tuple(pixels[seen].astype(int).T[::-1])
    K = np.array([[camera.focal_px, 0, 320], [0, camera.focal_px, 180], [0, 0, 1]])
    found = distance.from_calibration(
        K, camera.rotation, -camera.rotation @ camera.position, SHAPE_HW, SHAPE_HW
    )
    np.testing.assert_allclose(found[cells], np.linalg.norm(feet[seen] - camera.position, axis=1), rtol=0.01)
    found = distance.from_heads(pixels[seen, 1] / 360, 1 / depth[seen], SHAPE_HW)
    np.testing.assert_allclose(found[cells], depth[seen], rtol=0.02)


def test_an_overlap_that_only_test_frames_show_is_not_called_none():
    tracks = square_tracks(cameras=2)
    tracks.heads[1, :1200] = np.nan
    assert fit_rig(tracks, np.arange(30) < 20).arrays["status"][0, 0, 1] == Status.TOO_FEW_PAIRS
