"""Known facts of the real data sets."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import run

from gtbuild import open_shards
from gtbuild.readers.single_view.jhu import read_jhu
from gtbuild.readers.single_view.matlab import read_matlab


def test_shanghaitech_a(shared_data, tmp_path):
    output = run(
        "scale-maps", "--dataset", "shanghaiA", "--root", shared_data / "ShanghaiTech", "--out", tmp_path
    )
    for fact in ("44 points moved", "358 points dropped", "126 duplicate", "6 photos are in two splits"):
        assert fact in output
    shards = open_shards(tmp_path)
    per_band = np.zeros(4)
    assert len(shards) == 482 and sum(sample.labelled_count for sample in shards) == 241_677
    for sample in shards:
        sums = sample.bands.sum(axis=(1, 2), dtype=float)
        assert sums.sum() == pytest.approx(sample.count, abs=0.01)
        per_band += sums
    assert per_band.min() > 0.1 * per_band.sum()
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 200e6


def test_shanghaitech_b_and_ucf_cc_50(shared_data, tmp_path):
    run(
        "scale-maps",
        "--dataset",
        "shanghaiB",
        "--root",
        shared_data / "ShanghaiTech",
        "--out",
        tmp_path / "b",
    )
    assert {sample.shape_hw for sample in open_shards(tmp_path / "b")} == {(768, 1024)}
    run("scale-maps", "--dataset", "ucfcc50", "--root", shared_data / "UCF_CC_50", "--out", tmp_path / "u")
    shards = open_shards(tmp_path / "u")
    assert sum(sample.labelled_count for sample in shards) == 63_974
    assert [sample.fold for sample in shards] == [0, 1, 2, 3, 4] * 10


def test_label_files(shared_data):
    assert read_matlab(str(shared_data / "UCF-QNRF/img_0001_ann.mat")).points_xy.shape == (977, 2)
    sizes = read_jhu(str(shared_data / "jhu/gt/0552.txt")).box_sizes
    assert (len(sizes), (sizes == 0).sum()) == (121, 42)


def test_citystreet_excerpt(shared_data, tmp_path):
    run(
        "homographies",
        "--dataset",
        "cityStreet",
        "--root",
        shared_data / "CityStreet",
        "--labels-only",
        "--out",
        tmp_path,
    )
    counts = [[frame.count, *(view.count for view in frame.views)] for frame in open_shards(tmp_path)]
    assert counts == [[82, 69, 73, 65], [82, 79, 73, 63], [65, 60, 55, 57]]
    for view in open_shards(tmp_path)[0].views:
        assert (
            view.distance_source == "calibration"
            and view.distance[40].mean() > 1.5 * view.distance[-1].mean()
        )


def test_multiviewx(shared_data, tmp_path):
    run("homographies", "--dataset", "multiviewX", "--root", shared_data / "MultiviewX", "--out", tmp_path)
    frames = open_shards(tmp_path)
    assert [frame.split for frame in frames] == ["train"] * 4 + ["test"]
    assert [view.image.shape for view in frames[4].views] == [(360, 640, 3)] * 6


def test_wildtrack_beats_least_squares_with_and_without_swapped_ids(shared_data, tmp_path):
    benchmark = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/homography_accuracy.py"))
    clean, swapped = benchmark["wildtrack_ratios"](shared_data / "Wildtrack", tmp_path)
    assert np.less_equal(clean, (0.6, 0.25)).all() and np.less_equal(swapped, (0.5, 0.2)).all()
    frame = open_shards(tmp_path / "clean")[0]
    assert frame.homographies[4, 0, 2, 2] == -1
    np.testing.assert_array_equal(frame.status, open_shards(tmp_path / "swapped")[0].status)


def test_the_stand_ins_arrays_add_up_to_its_scene_counts(shared_data, tmp_path):
    """Equations 4 and 5 with true densities, equal confidence and the true overlap."""
    runpy.run_path(str(shared_data.parent / "tools/make_standin.py"))["city_street"](tmp_path / "city", 12)
    run("homographies", "--dataset", "cityStreet", "--root", tmp_path / "city", "--out", tmp_path / "out")
    benchmark = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/homography_accuracy.py"))
    assert benchmark["fusion_error"](open_shards(tmp_path / "out")) <= 2
