"""Each export is read in the steps that its consumer's loader takes, and no export costs anyone a file."""

import csv
import errno
import json
import os
import re
from glob import glob
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import yaml
from helpers import refused, run, scale_maps, texture, write, write_qnrf
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from scipy.spatial.distance import cdist

from gtbuild import estimate_head_boxes, open_shards, segment_heads
from gtbuild.reports.export.detection import run_lengths
from gtbuild.reports.export.names import csrnet_stem, p2pnet_stem, unique_stems

# pycocotools calls NumPy in a way that NumPy 2 warns of.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

# The height, width and number of heads of each photo.
AWKWARD = {
    "train/a_jpg.rf.01.jpg": (520, 600, 6),
    "train/a_jpg.rf.02.jpg": (520, 530, 1),
    "train/empty.jpg": (520, 520, 0),
    "train/small.png": (12, 20, 2),
    "train/images (1).jpg": (90, 70, 5),
    "train/plain_7.jpg": (96, 128, 4),
    "train/rue d'été.jpg.jpg": (96, 128, 9),
    "test/nobody.jpg": (96, 128, 0),
    "test/b_jpg.rf.03.jpg": (96, 128, 3),
}


def build_own(folder, *options):
    out = folder.with_name(f"{folder.name}-shards")
    run("scale-maps", "--dataset", "custom", "--root", folder, "--out", out, "--workers", 1, *options)
    return out


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    root = tmp_path_factory.mktemp("awkward") / "own"
    rows = ["image,x,y"]
    for seed, (name, (height, width, heads)) in enumerate(AWKWARD.items()):
        write(root / name, texture(seed, (height, width)))
        points = np.random.default_rng(seed).uniform(0, (width, height), (heads, 2))
        rows += [f"{name},{x},{y}" for x, y in points]
    write(root / "labels.csv", "\n".join([*rows, "test/b_jpg.rf.03.jpg,140,50"]))
    return build_own(root, "--unlabelled", "empty")


def export_words(shards, out, *options):
    return "export", shards, "--out", out, "--workers", 1, "--format", *options


def count_rows(out):
    tables = (path.read_text(encoding="utf-8").splitlines() for path in sorted(out.glob("counts_*.csv")))
    return [row for lines in tables for row in csv.DictReader(lines)]


def export(shards, out, *options):
    """Return the sample behind each exported photo, by the photo's path."""
    run(*export_words(shards, out, *options))
    samples = {sample.name: sample for sample in open_shards(shards)}
    return {str(out / row["exported_file"]): samples[row["name"]] for row in count_rows(out)}


def all_files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def assert_same_heads(points_xy, path, sample):
    zoom_xy = np.divide(Image.open(path).size, sample.shape_hw[::-1])
    assert zoom_xy[0] == pytest.approx(zoom_xy[1], rel=0.02)
    np.testing.assert_allclose(np.reshape(points_xy, (-1, 2)), sample.points_xy * zoom_xy, atol=1e-3)


def test_csrnets_loader(awkward, tmp_path):
    samples = export(awkward, tmp_path, "csrnet")
    for split in ("train", "val", "test"):
        paths = json.loads((tmp_path / f"{split}.json").read_text())
        assert paths
        for path in paths:
            with h5py.File(path.replace(".jpg", ".h5").replace("images", "ground_truth")) as file:
                density = np.asarray(file["density"])
            assert density.dtype == np.float32 and density.shape[::-1] == Image.open(path).size
            assert density.sum() == pytest.approx(samples.pop(path).count, abs=0.01)
            assert min(density.shape) // 2 // 8 >= 1
    assert not samples


def test_csrnets_maps_are_the_shards_maps_at_full_size(demo_shards, tmp_path):
    for path, sample in export(demo_shards, tmp_path, "csrnet", "--split", "test").items():
        with h5py.File(tmp_path / f"test/ground_truth/{Path(sample.name).stem}.h5") as file:
            density = np.asarray(file["density"])
        np.testing.assert_allclose(density.reshape(96, 4, 128, 4).sum(axis=(1, 3)), sample.density, atol=1e-4)
        assert Path(path).read_bytes() == sample.image_bytes


@pytest.mark.parametrize("options", [("points",), ("bayesian",), ("bayesian", "--head-sizes")])
def test_the_loaders_of_dm_count_and_bayesian(awkward, tmp_path, options):
    samples = export(awkward, tmp_path, *options)
    assert len(samples) == len(AWKWARD) - (options[0] == "bayesian")
    for split in ("train", "val", "test"):
        paths = glob(str(tmp_path / split / "*.jpg"))
        assert len({os.path.basename(path).split(".")[0] for path in paths}) == len(paths) > 0
        for path in paths:
            sample = samples.pop(path)
            table = np.load(path.replace("jpg", "npy"))
            short_side = min(Image.open(path).size)
            assert short_side == max(512, min(sample.shape_hw)) and table.dtype == np.float32
            assert_same_heads(table[:, :2], path, sample)
            if options == ("points",):
                assert table.shape[1] == 2
                continue
            assert len(table) > 0 or split != "train"
            if "--head-sizes" in options:
                zoom = short_side / min(sample.shape_hw)
                np.testing.assert_allclose(table[:, 2], sample.head_sizes * zoom, rtol=1e-5)
            elif len(table) > 1:
                nearest = np.sort(cdist(table[:, :2], table[:, :2]))[:, 1:4]
                np.testing.assert_allclose(table[:, 2], nearest.mean(axis=1), rtol=1e-5)
    assert not samples


def test_p2pnets_loader(awkward, tmp_path):
    samples = export(awkward, tmp_path, "p2pnet")
    assert len(samples) == len(AWKWARD) - 1
    lists = {"train": (tmp_path, "train"), "val": (tmp_path, "test"), "test": (tmp_path / "test", "test")}
    for split, (data_root, part) in lists.items():
        lines = (data_root / f"shanghai_tech_part_a_{part}.list").read_text(encoding="ascii").splitlines()
        assert len(lines) == len((tmp_path / f"{split}.list").read_text().splitlines()) > 0
        for line in lines:
            path, label_path = (os.path.join(data_root, word) for word in line.split())
            assert Path(path).parent.name == split
            assert int(path.split("/")[-1].split(".")[0].split("_")[-1]) < 2**63
            assert min(cv2.imread(path).shape[:2]) >= 128
            rows = Path(label_path).read_text().splitlines()
            points = np.array([[float(word) for word in row.split(" ")] for row in rows])
            assert points.ndim == 2 or split != "train"
            assert_same_heads(points, path, samples.pop(path))
    assert not samples


def test_an_enlarged_photo_keeps_its_heads_under_their_points(tmp_path):
    photo = np.zeros((40, 60), np.uint8)
    photo[9:12, 49:52] = 255
    write(tmp_path / "own/train/1.png", Image.fromarray(photo))
    write(tmp_path / "own/labels.csv", "image,x,y\n1.png,50.5,10.5")
    (path,) = export(build_own(tmp_path / "own", "--scale", "knn"), tmp_path / "out", "points")
    rows, columns = np.nonzero(cv2.imread(path, cv2.IMREAD_GRAYSCALE) > 128)
    centre_xy = [[columns.mean() + 0.5, rows.mean() + 0.5]]
    np.testing.assert_allclose(np.load(path.replace("jpg", "npy")), centre_xy, atol=0.5)


def test_the_official_counts_stand_beside_the_export(awkward, tmp_path):
    output = run(*export_words(awkward, tmp_path, "points", "--split", "test"))
    assert re.search(r"1 test counts differ .* test/b_jpg\.rf\.03\.jpg.* counts_test\.csv", output)
    counts = {row["name"]: (row["exported_count"], row["official_count"]) for row in count_rows(tmp_path)}
    assert counts == {"test/b_jpg.rf.03.jpg": ("3", "4"), "test/nobody.jpg": ("0", "0")}


def test_a_copy_of_a_test_photo_is_not_trained_on(tmp_path):
    root = write_qnrf(tmp_path / "data", 4)
    write(root / "Test/img_0009.jpg", texture(2))
    write(root / "Test/img_0009_ann.mat", {"annPoints": np.full((2, 2), 9.0)})
    run(*scale_maps(root, tmp_path / "shards"))
    safe = export(tmp_path / "shards", tmp_path / "safe", "yolo")
    official = export(tmp_path / "shards", tmp_path / "official", "yolo", "--official-split")
    names = [{sample.name for sample in samples.values()} for samples in (official, safe)]
    assert names[0] - names[1] == {"Train/img_0002.jpg"}


def test_coco_has_the_boxes_and_outlines_of_the_python_api(awkward, tmp_path):
    samples = export(awkward, tmp_path, "coco")
    coco = COCO(tmp_path / "annotations.json")
    assert len(coco.imgs) == len(AWKWARD)
    for image in coco.imgs.values():
        sample = samples[str(tmp_path / image["file_name"])]
        heads = coco.loadAnns(coco.getAnnIds(image["id"]))
        boxes = np.reshape([head["bbox"] for head in heads], (-1, 4))
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        np.testing.assert_allclose(corners, estimate_head_boxes(sample.image, sample.points_xy), atol=2e-3)
        instance_map = segment_heads(sample.image, sample.points_xy)
        for row, head in enumerate(heads):
            np.testing.assert_array_equal(coco.annToMask(head), instance_map == row)
            assert head["area"] == np.count_nonzero(instance_map == row)
    training = COCO(tmp_path / "annotations_train.json")
    assert [image["split"] for image in training.imgs.values()] == ["train"] * 7


@pytest.mark.parametrize("seed", range(20))
def test_run_lengths_are_those_of_pycocotools(seed):
    random = np.random.default_rng(seed)
    instance_map = random.integers(-1, 4, random.integers(1, 6, 2))
    codes = run_lengths(instance_map, heads=5)
    assert len(codes) == 5
    for row, runs in enumerate(codes):
        code = coco_masks.frPyObjects({"size": instance_map.shape, "counts": runs}, *instance_map.shape)
        np.testing.assert_array_equal(coco_masks.decode(code), instance_map == row)


@pytest.mark.parametrize("layout", ["coco", "yolo"])
def test_squares_of_other_shards_come_back_as_own_data(tmp_path, layout):
    for number, split in enumerate(["train", "train", "val", "test"]):
        write(tmp_path / f"own/{split}/{number}.jpg", texture(number, (96, 128)))
        write(tmp_path / f"own/{split}/{number}.csv", f"x,y\n40,40\n50,44\n{60 + number},50")
    shards = build_own(tmp_path / "own", "--scale", "knn")
    export(shards, tmp_path / layout, layout)
    returned = open_shards(build_own(tmp_path / layout, "--scale", "boxes"))
    for sample, back in zip(open_shards(shards), returned, strict=True):
        assert back.split == sample.split
        np.testing.assert_allclose(back.points_xy, sample.points_xy, atol=2e-3)
        np.testing.assert_allclose(back.head_sizes, sample.head_sizes, atol=2e-3)


def test_ultralytics_loader(awkward, tmp_path):
    samples = export(awkward, tmp_path, "yolo")
    data = yaml.safe_load((tmp_path / "data.yaml").read_text())
    assert data["names"] == {0: "head"}
    for split in ("train", "val", "test"):
        for path in glob(str(tmp_path / data[split] / "*.*")):
            sample = samples.pop(path)
            label_path = "/labels/".join(path.rsplit("/images/", 1)).rsplit(".", 1)[0] + ".txt"
            rows = np.array(Path(label_path).read_text().split(), float).reshape(-1, 5)
            assert not rows[:, 0].any() and ((rows >= 0) & (rows <= 1)).all()
            corners = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
            expected = estimate_head_boxes(sample.image, sample.points_xy)
            np.testing.assert_allclose(corners * (Image.open(path).size * 2), expected, atol=2e-3)
    assert not samples


def test_masks_are_the_instance_maps(awkward, tmp_path):
    samples = export(awkward, tmp_path, "masks")
    assert len(samples) == len(AWKWARD)
    for path, sample in samples.items():
        folder = Path(path).parents[1]
        mask = np.asarray(Image.open(folder / f"masks/{Path(path).stem}.png")).astype(int)
        np.testing.assert_array_equal(mask - 1, segment_heads(sample.image, sample.points_xy))
        np.testing.assert_array_equal(np.load(folder / f"points/{Path(path).stem}.npy"), sample.points_xy)


def test_views_are_exported_with_homographies_in_pixels(tmp_path):
    a_to_b = np.array([[0.9, 0.1, 20], [-0.05, 0.8, 30], [1e-4, 2e-4, 1]])
    in_a = np.random.default_rng(0).uniform(20, (600, 340), (1, 30, 2))
    in_b = cv2.perspectiveTransform(in_a, a_to_b)
    rows = ["frame,view,person,x,y", "1,a,99,5,5", "1,c,98,5,5"]
    for camera, points in (("a", in_a), ("b", in_b)):
        rows += [f"1,{camera},{person},{x},{y}" for person, (x, y) in enumerate(points[0])]
    for seed, camera in enumerate("abc"):
        write(tmp_path / f"own/{camera}/1.jpg", texture(seed, (360, 640)))
    write(tmp_path / "own/labels.csv", "\n".join(rows))
    run("homographies", "--dataset", "custom", "--root", tmp_path / "own", "--out", tmp_path / "shards")
    assert "--format multiview" in refused(*export_words(tmp_path / "shards", tmp_path / "out", "points"))

    ((folder, stored),) = export(tmp_path / "shards", tmp_path / "out", "multiview").items()
    with np.load(f"{folder}/frame.npz") as frame, np.load(f"{folder}/view1.npz") as view:
        assert frame["cameras"].tolist() == ["a", "b", "c"] and frame["count"] == 32
        assert frame["fitted"][0].tolist() == [True, True, False]
        landed = cv2.perspectiveTransform(in_a, frame["homographies_px"][0, 1])
        np.testing.assert_allclose(landed, in_b, atol=0.05)
        np.testing.assert_allclose(view["points_xy"], in_b[0], atol=1e-3)
        assert frame["unmatched"][0, 1, 1, 1] and not frame["matching"][0, 1, 1, 1]
        np.testing.assert_array_equal(frame["matching"], stored.matching)
    assert Path(folder, "view1.jpg").read_bytes() == stored.views[1].image_bytes


def test_turned_photos_of_one_name_stay_apart_and_upright(tmp_path):
    names = ["train/a/1.jpg", "train/b/1.jpg", "train/b/1.png"]
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in names:
        texture().save(write(tmp_path / "own" / name, ""), exif=exif)
    write(tmp_path / "own/labels.csv", "image,x,y\n" + "".join(f"{name},5,60\n" for name in names))
    export(build_own(tmp_path / "own", "--scale", "knn"), tmp_path / "out", "points", "--crop-size", 0)
    assert [Image.open(path).size for path in tmp_path.glob("out/train/*.jpg")] == [(48, 64)] * 3


@pytest.mark.parametrize("adapt", [str, csrnet_stem, p2pnet_stem])
def test_stems_never_clash(adapt):
    random = np.random.default_rng(0)
    parts = ["a", "A", "/", "_", "0", "~1", "jpg", "jpeg", " ", ".", "images", "s"]
    names = sorted({"x" + "".join(random.choice(parts, 3)) + "x.png" for _ in range(2000)})
    stems = unique_stems(names, ["train"] * len(names), adapt)
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert stems == [adapt(stem) for stem in stems]


@pytest.mark.parametrize("layout", ["points", "coco"])
@pytest.mark.parametrize("files_that_fit", [0, 5])
def test_an_export_goes_on_after_a_full_disk(awkward, tmp_path, monkeypatch, layout, files_that_fit):
    replace = os.replace
    written = []

    def fill_the_disk(source, target):
        if len(written) == files_that_fit:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)
        written.append(target)

    words = export_words(awkward, tmp_path / "out", layout)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fill_the_disk)
        assert "run the same command again" in refused(*words)
    finished = {path: path.stat().st_ino for path in written[1:]}
    if finished:
        assert "not empty" in refused(*words, "--split", "test")
    run(*words)
    export(awkward, tmp_path / "whole", layout)
    assert all_files(tmp_path / "out") == all_files(tmp_path / "whole")
    if layout == "points":
        assert finished == {path: path.stat().st_ino for path in finished}
    assert "not empty" in refused(*words)


def test_overwrite_replaces_the_earlier_export_and_nothing_else(awkward, tmp_path):
    out = tmp_path / "out"
    export(awkward, out, "points")
    write(out / "notes.txt", "mine")
    export(awkward, out, "points", "--val-share", 0, "--overwrite")
    export(awkward, out, "points", "--val-share", 0, "--overwrite", "--split", "test")
    export(awkward, tmp_path / "fresh", "points", "--val-share", 0)
    assert all_files(out) == {**all_files(tmp_path / "fresh"), Path("notes.txt"): b"mine"}
    assert not (out / "val").exists()

    write(out / "train/small.npy", "corrected by hand")
    before = all_files(out)
    assert "train/small.npy" in refused(
        *export_words(awkward, out, "bayesian", "--val-share", 0, "--overwrite")
    )
    assert all_files(out) == before


@pytest.mark.parametrize("source", ["the user's photos", "an earlier export"])
def test_an_export_never_replaces_the_photos_of_its_shards(awkward, tmp_path, source):
    root = tmp_path / "own"
    if source == "an earlier export":
        export(awkward, root, "coco")
    else:
        write(root / "train/1.jpg", texture())
        write(root / "labels.csv", "image,x,y\n1.jpg,5,6")
    shards = build_own(root, "--max-long-side", 32, "--scale", "knn")
    before = all_files(root)
    assert "would replace the input" in refused(*export_words(shards, root, "coco", "--overwrite"))
    assert all_files(root) == before
