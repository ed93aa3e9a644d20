"""Cameras that number their people separately: noticing it, and finding who is who."""

import numpy as np
import pytest
from helpers import refused, run, write
from walkers import FRAME, ID, PERSON, VIEW, X, as_csv, numbered_separately, scene_counts, walk, with_stranger

from gtbuild import open_shards
from gtbuild.demo.square import SHAPE_HW
from gtbuild.multiview.camera_tracks import CameraTracks
from gtbuild.multiview.evidence import sampson
from gtbuild.multiview.geometry import DUMMY, Status, transfer
from gtbuild.multiview.id_check import separately_numbered
from gtbuild.multiview.overlaps import find_overlaps
from gtbuild.multiview.shared_people import find_people


def tracks_of(table, shape_hw=SHAPE_HW):
    frames = np.unique(table[:, FRAME])
    cameras = []
    for view in np.unique(table[:, VIEW]):
        own = table[table[:, VIEW] == view]
        by_frame = [own[own[:, FRAME] == frame] for frame in frames]
        points = [rows[:, X : X + 2] for rows in by_frame]
        cameras.append(CameraTracks.from_frames(points, [rows[:, ID] for rows in by_frame], shape_hw))
    return cameras


def matched(table, shape_hw=SHAPE_HW):
    """The table with the people that `--match-ids` finds in place of the true ones."""
    cameras = [camera.smoothed() for camera in tracks_of(table, shape_hw)]
    found = table.copy()
    for view, people in zip(
        np.unique(table[:, VIEW]), find_people(cameras, find_overlaps(cameras)), strict=True
    ):
        found[table[:, VIEW] == view, PERSON] = people
    return found


def command(folder, table, *more):
    write(folder / "data/heads.csv", as_csv(table))
    data = ("--dataset", "custom", "--root", folder / "data", "--labels-only", "--photo-size", "640,360")
    return ("homographies", *data, "--out", folder / "out", "--workers", 1, *more)


def test_the_sampson_distance_is_the_least_correction_of_both_points():
    H = np.array([[2.0, 0.3, 5], [0.1, 30, -4], [0, 0, 1]])
    source = np.array([10.0, 20.0])
    miss = np.array([3.0, 40.0])
    correction = np.linalg.lstsq(np.hstack([H[:2, :2], -np.eye(2)]), miss)[0]
    squared_px, _ = sampson(H, *source, *(transfer(source, H) + miss))
    assert squared_px == pytest.approx(correction @ correction)


def test_separate_ids_are_refused_and_then_matched(tmp_path):
    truth = with_stranger(walk(0, cameras=3), seed=9)
    tracked = numbered_separately(truth, restart_every=25)
    assert "--match-ids" in refused(*command(tmp_path, tracked))
    output = run(*command(tmp_path, tracked, "--match-ids"))
    assert "among cameras 0, 1, 2\n" in output and "tracks show: 3." in output
    run(*command(tmp_path / "true", truth))
    frames = open_shards(tmp_path / "out")
    expected = open_shards(tmp_path / "true/out")[0]
    np.testing.assert_allclose([frame.count for frame in frames], scene_counts(truth), rtol=0.05)
    np.testing.assert_array_equal(frames[0].status, expected.status)
    np.testing.assert_allclose(frames[0].residuals_px[:3, :3], expected.residuals_px[:3, :3], rtol=0.1)
    np.testing.assert_array_equal(frames[0].homographies[3, :3], [DUMMY] * 3)
    assert frames[0].status[0, 3] == Status.NO_OVERLAP
    assert "sound" in run("verify", tmp_path / "out")


def test_tracks_that_trade_people_and_miss_heads_are_paired_anew():
    truth = walk(1)
    tracked = numbered_separately(truth[np.random.default_rng(0).random(len(truth)) > 0.05])
    late = (tracked[:, VIEW] == 1) & (tracked[:, FRAME] >= 30) & (tracked[:, ID] <= 6)
    tracked[late, ID] = 7 - tracked[late, ID]
    both = np.column_stack([tracked[:, [FRAME, PERSON]], matched(tracked)[:, PERSON]])
    # If every person has one new id, pairing the old with the new adds no distinct rows.
    assert len(np.unique(both, axis=0)) < 1.03 * scene_counts(tracked).sum()
    assert scene_counts(matched(tracked)).sum() > 0.98 * scene_counts(tracked).sum()


@pytest.mark.parametrize(("people", "restart_every"), [(3, None), (6, None), (6, 15), (20, None)])
def test_cameras_that_film_other_people_stay_apart(people, restart_every):
    other = walk(30 + people, people, cameras=1)
    other[:, VIEW] = 1
    table = numbered_separately(np.concatenate([walk(people, people, cameras=1), other]), restart_every)
    assert find_overlaps([camera.smoothed() for camera in tracks_of(table)]) == {}


def test_smoothing_removes_jitter_and_leaves_a_jump_sharp():
    walk_xy = np.column_stack([100 + 5 * np.arange(60), np.where(np.arange(60) < 30, 100, 200)])
    jitter_xy = np.random.default_rng(0).normal(0, 1, (60, 2))
    tracks = CameraTracks.from_frames(list((walk_xy + jitter_xy)[:, None]), [np.array([7])] * 60, SHAPE_HW)
    errors_xy = tracks.smoothed().points_xy - walk_xy
    assert errors_xy.std() < 0.6 * jitter_xy.std()
    assert np.abs(errors_xy).max() < 3


def test_an_overlap_that_the_search_missed_follows_from_a_third_camera():
    table = walk(5, people=30, cameras=3)
    table = table[(table[:, VIEW] != 0) | (table[:, PERSON] < 15)]  # The others are only in cameras 1 and 2.
    cameras = tracks_of(table)
    overlaps = {pair: overlap for pair, overlap in find_overlaps(cameras).items() if 0 in pair}
    found = table.copy()
    for view, people in enumerate(find_people(cameras, overlaps)):
        found[table[:, VIEW] == view, PERSON] = people
    assert scene_counts(found).sum() == pytest.approx(scene_counts(table).sum(), rel=0.03)


def test_what_counts_as_separately_numbered():
    truth = walk(2)
    assert separately_numbered(tracks_of(truth)) is None
    assert separately_numbered(tracks_of(with_stranger(truth, 5))) is None
    two_swapped = truth.copy()
    rows = (truth[:, VIEW] == 1) & (truth[:, ID] < 2)
    two_swapped[rows, ID] = 1 - truth[rows, ID]
    assert separately_numbered(tracks_of(two_swapped)) is None

    assert separately_numbered(tracks_of(numbered_separately(truth))) == (0, 1)
    never_shared = truth.copy()
    never_shared[:, ID] += 1000 * truth[:, VIEW]
    assert separately_numbered(tracks_of(never_shared)) == (0, 1)
    no_overlap = numbered_separately(with_stranger(walk(2, cameras=1), 5))
    assert separately_numbered(tracks_of(no_overlap)) == (0, 1)


def test_ids_that_are_no_tracks_are_refused(tmp_path):
    table = walk(3)
    table[:, ID] = (table[:, ID] + 7 * table[:, FRAME] * (1 + table[:, VIEW])) % 20
    assert "separately" in refused(*command(tmp_path, table))
    assert "do not follow people" in refused(*command(tmp_path, table, "--match-ids"))


def test_too_few_people_to_tell_are_refused(tmp_path):
    table = numbered_separately(walk(1, people=6))
    assert "too few people walk past cameras 0 and 1" in refused(*command(tmp_path, table, "--match-ids"))


def test_a_camera_that_moves_is_refused(tmp_path):
    table = numbered_separately(walk(4, people=30))
    table[(table[:, VIEW] == 1) & (table[:, FRAME] >= 40), X] -= 90
    assert "frame 40 to 59" in refused(*command(tmp_path, table, "--match-ids"))


def pets_table(shared_data):
    path = shared_data / "PETS2009-S1L1/heads.csv"
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1, 2, 3, 4, 2))


def test_other_groups_that_walk_along_one_path_stay_apart(shared_data):
    table = pets_table(shared_data)
    time = np.unique(table[:, FRAME], return_inverse=True)[1]
    table[:, FRAME] = time - np.where(table[:, VIEW] == 1, 30, 250)
    chosen = (table[:, VIEW] != 2) & (table[:, FRAME] >= 0) & (table[:, FRAME] < 60)
    assert find_overlaps([camera.smoothed() for camera in tracks_of(table[chosen], (480, 640))]) == {}


@pytest.mark.parametrize(("jitter_px", "missed"), [(0, 0), (1.5, 0.08)])
def test_pets_counts_within_five_percent(shared_data, jitter_px, missed):
    random = np.random.default_rng(0)
    table = pets_table(shared_data)
    table = table[random.random(len(table)) >= missed]
    table[:, X : X + 2] = np.clip(table[:, X : X + 2] + random.normal(0, jitter_px, (len(table), 2)), 0, 639)
    found = matched(numbered_separately(table), (480, 640))
    assert np.abs(scene_counts(found) - scene_counts(table)).sum() < 0.05 * scene_counts(table).sum()
