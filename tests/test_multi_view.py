"""Multi-view layouts and their traps, through the command."""

import json
from itertools import permutations

import cv2
import h5py
import numpy as np
import pytest
from helpers import refused, run, shard_bytes, texture, write
from PIL import Image

from gtbuild import open_shards
from gtbuild.multiview.geometry import DUMMY, Status, normalise, transfer


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def command(root, dataset, *more):
    places = ("--root", root, "--out", root.parent / "out")
    return ("homographies", "--dataset", dataset, *places, "--workers", 1, *more)


def build(root, dataset, *more):
    return run(*command(root, dataset, *more)), open_shards(root.parent / "out")


def write_via(path, frames):
    def regions(points):
        return {
            str(n): {"shape_attributes": {"name": "point", "cx": x, "cy": y}}
            for n, (x, y) in enumerate(points)
        }

    names = {number: f"frame_{number:04}.jpg" for number in frames}
    write(
        path,
        json.dumps(
            {f"{names[n]}123": {"filename": names[n], "regions": regions(p)} for n, p in frames.items()}
        ),
    )


def crowd(seed, low=(600, 300), high=(2000, 1200), people=12):
    return np.random.default_rng(seed).uniform(low, high, (people, 2)).round()


def write_citystreet(root, folder="CityStreet_corrected_labels", empty_from=9999):
    mask = np.ones((1520, 2704), np.uint8)
    mask[:200] = 0
    for view in (1, 2, 3):
        parked = [(1000, 100), (-9e18, 700), (None, None)][view - 1]
        frames = {n: [*(crowd(n) + 50 * view).tolist(), parked] for n in (1232, 1234, 1236)}
        frames |= {n: [] for n in frames if view == 1 and n >= empty_from}
        write_via(root / folder / f"via_region_data_view{view}.json", frames)
        np.savez_compressed(write(root / f"ROI_maps/ROIs/camera_view/mask{view}_ic.npz", ""), mask)


def test_citystreet_drops_parked_points_and_prefers_corrected_labels(root):
    write_citystreet(root)
    write_citystreet(root, "labels", empty_from=1236)
    frames = build(root, "cityStreet", "--labels-only")[1]
    assert [(frame.split, frame.count) for frame in frames] == [("train", 12), ("train", 12), ("test", 12)]
    view = frames[2].views[1]
    np.testing.assert_allclose(view.points_xy, (crowd(1236) + 100) / 4)
    assert view.image is None and view.density.sum() == pytest.approx(12)
    assert view.roi.shape == (380, 676) and view.roi[50:].all() and not view.roi[:50].any()
    np.testing.assert_allclose(
        frames[2].homographies[0, 2], [[1, 0, 200 / 2704], [0, 1, 200 / 1520], [0, 0, 1]], atol=1e-5
    )


def test_citystreet_never_takes_missing_labels_for_an_empty_street(root):
    write_citystreet(root, "labels", empty_from=1236)
    for choice in ((), ("--unlabelled", "empty")):
        output = refused(*command(root, "cityStreet", "--labels-only", *choice))
        assert "view1.json: is incomplete" in output and "corrected" in output
    assert len(build(root, "cityStreet", "--labels-only", "--unlabelled", "skip")[1]) == 2


def test_citystreet_needs_its_masks_and_runs_no_pickle(root):
    write_citystreet(root)
    mask = root / "ROI_maps/ROIs/camera_view/mask2_ic.npz"
    np.savez(mask, np.array([{}], object))
    assert "mask2_ic.npz" in refused(*command(root, "cityStreet", "--labels-only"))
    mask.unlink()
    output = refused(*command(root, "cityStreet", "--labels-only"))
    assert "mask2_ic.npz" in output and "http" in output


def test_the_official_scene_count_wins(root):
    write_citystreet(root)
    with h5py.File(root / "Street_groundplane_pmap.h5", "w") as file:
        file["v_pmap_GP"] = np.full((13, 5), 1234.0)
    output, frames = build(root, "cityStreet", "--labels-only")
    assert [frame.count for frame in frames] == [12, 13, 12] and "1 frames whose official count" in output


def test_pets(root):
    sequences = {
        "S1L3/14_17": "Train/S1L3/Time_14-17",
        "S2L2/14_55": "Train/S2L2",
        "S1L1/13_57": "Test/S1L1/13_57",
    }
    for seed, (sequence, folder) in enumerate(sequences.items()):
        for view in (1, 2, 3):
            points = [*(crowd(seed, 60, 500) + view).tolist(), (20, 30), (800, 30)]
            write_via(
                root / f"PETS2009_labels/{sequence}/via_region_data_view{view}.json",
                {0: points, 1: [], 433: points},
            )
            for number in (0, 1):
                write(
                    root / f"image_frames/{folder}/View_00{view}/frame_000{number}.jpg",
                    Image.new("L", (768, 576), 60 * view),
                )
    output, frames = build(root, "pets2009")
    assert [(frame.name[:4], frame.split, frame.count) for frame in frames] == [
        ("S1L3", "train", 12),
        ("S2L2", "train", 12),
        ("S1L1", "test", 12),
    ]
    assert [view.image.mean().round() for view in frames[1].views] == [60, 120, 180]
    assert frames[0].views[0].image.shape == (288, 384, 3)
    assert "S2L2/14_55/frame_0433" in output and "S2L2/14_55/frame_0001" in output


def test_pets_in_its_original_layout_with_the_authors_counts(root):
    for series, level, time, maps in ((1, 1, "13-57", 2), (2, 2, "14-55", 1)):
        sequence = f"S{series}L{level}/{time.replace('-', '_')}"
        for view in (1, 2, 3, 4):
            points = (crowd(0, 60, 500) + view).tolist()
            write_via(root / f"labels/{sequence}/via_region_data_view{view}.json", {0: points, 1: points})
            for number in (0, 1):
                folder = root / f"Crowd_PETS09/S{series}/L{level}/Time_{time}/View_00{view}"
                write(folder / f"frame_000{number}.jpg", Image.new("L", (768, 576), 100 * series + view))
        path = write(root / f"dmaps/{sequence}/GP_maps/PETS_S{series}L{level}_1_groundplane_dmaps_10.h5", "")
        with h5py.File(path, "w") as file:
            file["density_maps"] = np.ones((maps, 2, 5, 1)) * np.array([1.299, 1.4])[:maps, None, None, None]
    output, frames = build(root, "pets2009")
    assert [(frame.name, frame.count) for frame in frames] == [
        ("S2L2/14_55/frame_0000", 12),
        ("S2L2/14_55/frame_0001", 12),
        ("S1L1/13_57/frame_0000", 13),
        ("S1L1/13_57/frame_0001", 14),
    ]
    assert [view.image.mean().round() for view in frames[2].views] == [101, 102, 103]
    assert "1 maps for 2 labelled frames" in " ".join(output.split())


def write_cvcs(root, split, scene, cameras, frames=2):
    """Camera n looks at the ground from x = 400 n on."""
    labels = (
        root
        / "labels"
        / "100frames_labels_reproduce_640_480_CVCS"
        / "100frames_labels_reproduce_640_480_CVCS"
    )
    for frame in range(frames):
        world = crowd(frame, 0, (400 * max(cameras) + 1920, 1080), 300).tolist()
        for camera in cameras:
            pixels = [[y, x - 400 * camera] if 0 <= x - 400 * camera < 1920 else None for x, y in world]
            people = [{"idx": n, "world": [0, 0, 0], "pixel": pixel} for n, pixel in enumerate(pixels)]
            write(
                labels / f"{split}/{scene}/{frame}/json_paras/{camera}.json",
                json.dumps({"image_info": people}),
            )
            write(
                root / f"images/{split}/{scene}/{frame}/jpgs/{camera}.jpg",
                Image.new("L", (1920, 1080), 10 * camera),
            )


@pytest.mark.parametrize("fit", ["rig", "frame"])
def test_cvcs(root, fit):
    write_cvcs(root, "train", "scene_02", [0, 1, 2, 3, 5, 6, 8, 10, 11])
    write_cvcs(root, "val", "scene_01", range(6), 1)
    with h5py.File(
        write(root / "labels/100frames_depthMaps_reproduce_640_480/val/scene_01/3.h5", ""), "w"
    ) as file:
        file["depthMap"] = np.linspace(90, 10, 480)[:, None] * np.ones(640)
    _, frames = build(root, "cvcs", "--fit", fit)
    out = root.parent / "out"
    assert [frame.split for frame in frames] == ["train"] * 10 + ["test"] * 21
    groups = [[view.camera for view in frame.views] for frame in frames]
    assert groups == [[view.camera for view in frame.views] for frame in open_shards(out)]
    assert groups != [[view.camera for view in frame.views] for frame in open_shards(out, seed=1)]
    for views in (3, 5, 7, 9):
        frame = open_shards(out, views=views)[1]
        assert frame.matching.shape == (views, views, 90, 160)
        assert frame.count == len({person for view in frame.views for person in view.person_ids})
    assert [view.image.mean().round() for view in frame.views[-2:]] == [100, 110]
    for i, j in permutations(range(9), 2):
        gap = 400 * (int(frame.views[i].camera) - int(frame.views[j].camera))
        shift = [[1, 0, gap / 960], [0, 1, 0], [0, 0, 1]]
        np.testing.assert_allclose(frame.homographies[i, j], shift if abs(gap) < 1920 else DUMMY, atol=1e-3)
        assert frame.matching[i, j].any() == (abs(gap) < 1920)
    sources = [view.distance_source for view in open_shards(out, "test", views=6)[0].views]
    assert sources == ["image row"] * 3 + ["depth"] + ["image row"] * 2
    with h5py.File(next(out.glob("train-*.h5"))) as file:
        assert "pairs" not in file["0"]
    assert "sound" in run("verify", out)


def write_wildtrack(root, frames):
    for number, views in enumerate(frames):

        def box(view, head):
            corners = (-1,) * 4 if head is None else (head[0] - 20, head[1], head[0] + 20, head[1] + 150)
            return {"viewNum": view, **dict(zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True))}

        people = [
            {"personID": n, "views": [box(*seen) for seen in enumerate(heads)]}
            for n, heads in enumerate(zip(*views, strict=True))
        ]
        write(root / f"annotations_positions/{number:08}.json", json.dumps(people))


def test_wildtrack_visibility_and_statuses(root):
    heads = crowd(0, 100, 1000, 10).tolist()
    write_wildtrack(root, [[[*heads, (19, 5), (500, -3)], [*heads, None, None], [*heads[:2], *[None] * 10]]])
    (frame,) = build(root, "wildtrack", "--labels-only", "--fit", "frame")[1]
    assert [view.count for view in frame.views] == [11, 10, 2, 0, 0, 0, 0] and frame.count == 11
    assert frame.status[0, :4].tolist() == [
        Status.FITTED,
        Status.FITTED,
        Status.TOO_FEW_PAIRS,
        Status.NO_OVERLAP,
    ]
    assert frame.pairs[0, 1:4].tolist() == [10, 2, 0]
    np.testing.assert_array_equal(frame.homographies[0, 2:], [DUMMY] * 5)
    assert frame.matching[0, 2].any() and not frame.matching[0, 3].any() and frame.unmatched[0, 1, 0, 1]


def test_a_distorting_lens_and_a_swapped_id_are_reported(root):
    frames = []
    for seed in range(6):
        heads = crowd(seed, 0, (1920, 1080), 60)
        radius = np.linalg.norm((heads - (960, 540)) / 1100, axis=1, keepdims=True)
        swapped = heads.copy()
        swapped[[3, 4]] = heads[[4, 3]] if seed == 2 else heads[[3, 4]]
        frames.append(
            [
                heads.tolist(),
                ((heads - (960, 540)) / (1 + 0.9 * radius**2) + (960, 540)).tolist(),
                swapped.tolist(),
            ]
        )
    write_wildtrack(root, frames)
    output, shards = build(root, "wildtrack", "--labels-only")
    assert (
        "poor fits" in output
        and f"({shards[0].residuals_px.max(where=shards[0].status == 0, initial=0):.0f} px)" in output
    )
    assert {(frame, person) for frame, person, *pair, _ in shards[0].scene.suspects if pair == [0, 2]} == {
        ("00000002", 3),
        ("00000002", 4),
    }


def test_a_bad_frame_is_named_and_can_be_left_out(root):
    write_wildtrack(root, [[crowd(n, 100, 1000).tolist()] * 2 for n in range(4)])
    write(root / "annotations_positions/00000001.json", "[{")
    output = refused(*command(root, "wildtrack", "--labels-only"))
    assert "00000001.json" in output and "--exclude 00000001" in output
    assert len(build(root, "wildtrack", "--labels-only", "--exclude", "00000001")[1]) == 3


def test_opencv_calibration_files(root):
    write_wildtrack(root, [[crowd(0, 100, 1000).tolist()] * 2])
    path = write(root / "calibrations/intrinsic_zero/intr_CVLab1.xml", "")
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("camera_matrix", np.array([[900.0, 0, 960], [0, 900, 540], [0, 0, 1]]))
    storage.release()
    extrinsic = (
        '<?xml version="1.0"?>\n<opencv_storage><rvec>2.2 0 0</rvec><tvec>0 400 300</tvec></opencv_storage>'
    )
    write(root / "calibrations/extrinsic/extr_CVLab1.xml", extrinsic)
    view = build(root, "wildtrack", "--labels-only")[1][0].views[0]
    assert view.distance_source == "calibration" and (np.diff(view.distance[:, 80]) < 0).all()


def test_photos_of_another_size_are_refused(root):
    write_cvcs(root, "train", "scene_02", [0, 1], 1)
    write(root / "images/train/scene_02/0/jpgs/1.jpg", Image.new("L", (640, 360)))
    assert "1.jpg: is 640 x 360" in refused(*command(root, "cvcs"))


def test_a_truncated_photo_that_needs_no_resizing_is_named(root):
    write(root / "heads.csv", "frame,view,person,x,y\n1,a,7,50,50\n1,b,7,60,60\n")
    write(root / "a/1.jpg", texture(0, (480, 640)))
    write(root / "b/1.jpg", (root / "a/1.jpg").read_bytes()[:-300])
    output = refused(*command(root, "custom"))
    assert "b/1.jpg" in output and "truncated" in output and "--exclude 1" in output


def test_the_demo_is_consistent_for_all_pairs_however_it_is_built(tmp_path):
    run("homographies", "--dataset", "demo", "--out", tmp_path / "one", "--workers", 1)
    for task in ("1/2", "0/2"):
        run("homographies", "--dataset", "demo", "--out", tmp_path / "two", "--task", task, "--workers", 2)
    assert shard_bytes(tmp_path / "one") == shard_bytes(tmp_path / "two")
    frame = open_shards(tmp_path / "one", "test")[0]
    for i, j in permutations(range(3), 2):
        view = frame.views[i]
        other = frame.views[j]
        _, here, there = np.intersect1d(view.person_ids, other.person_ids, return_indices=True)
        landed = transfer(normalise(view.points_xy[here], view.shape_hw), frame.homographies[i, j])
        assert np.abs(landed - normalise(other.points_xy[there], other.shape_hw)).mean() < 0.04
        assert frame.matching[i, j][tuple((view.points_xy[here] // 4).astype(int).T[::-1])].all()
        assert not np.array_equal(frame.matching[i, j], frame.matching[j, i])
