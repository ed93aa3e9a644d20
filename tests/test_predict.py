"""`cli predict`, and counting from Python."""

import csv

import helpers
import numpy as np
import pytest
from PIL import Image
from test_training_support import build_set, cli, tiny_model, torch, train  # noqa: F401

from gtbuild.errors import GtbuildError
from gtbuild.files import LEDGER_NAME
from gtbuild_models import counter as counter_module
from gtbuild_models.counter import Counter, CrowdMap
from gtbuild_models.engine.checkpoint import load_checkpoint, save_checkpoint


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(build_set(folder, "--max-long-side", 100, train=[5, 10]), folder / "run")
    return folder / "run"


def photos(folder, *names, shape_hw=(48, 64)):
    return [helpers.write(folder / name, helpers.texture(i, shape_hw)) for i, name in enumerate(names)]


def printed(result):
    return {name: float(count) for name, count in (line.split("\t") for line in result.stdout.splitlines())}


def test_files_and_folders_get_counts_and_heat_maps_under_safe_names(run, tmp_path):
    names = ["a/=1+1.jpg", "a/x.jpg", "a/x.png", "b/x.jpg", "=é <b>.JPG"]
    *_, other, odd = photos(tmp_path / "in", *names)
    counts = printed(cli("predict", run, tmp_path / "in/b/../a", other, odd, "--out", tmp_path / "out"))
    assert list(counts) == names
    assert counts["b/x.jpg"] == pytest.approx(Counter.load(run).predict(other).count, abs=0.005)
    assert all(Image.open(tmp_path / "out" / f"{name}.heatmap.jpg").size == (64, 48) for name in names)
    assert list(csv.reader((tmp_path / "out/counts.csv").open()))[-1][0] == "'=é <b>.JPG"


def test_predicting_into_the_photos_folder_again_counts_no_heat_map(run, tmp_path):
    photos(tmp_path, "a.jpg")
    first, second = (cli("predict", run, tmp_path, "--out", tmp_path) for _ in range(2))
    assert first.stdout == second.stdout and "Replacing" in second.stderr


def test_a_map_saved_at_the_photos_size_has_the_same_sum(run, tmp_path):
    (photo,) = photos(tmp_path, "a.png", shape_hw=(333, 471))
    count = printed(cli("predict", run, photo, "--out", tmp_path, "--density"))["a.png"]
    density = np.load(tmp_path / "a.png.density.npy")
    assert density.shape == (333, 471) and density.sum() == pytest.approx(count, abs=0.006)


def test_a_damaged_photo_is_named_after_the_others_are_counted(run, tmp_path):
    bad, _ = photos(tmp_path, "a.jpg", "b.jpg")
    bad.write_bytes(bad.read_bytes()[:900])
    result = cli("predict", run, tmp_path, fails=True)
    assert list(printed(result)) == ["b.jpg"] and "a.jpg" in result.stderr
    assert "no photo is there" in cli("predict", run, tmp_path / "absent.jpg", fails=True).stderr


def test_the_nwpu_file_has_a_number_and_a_count_per_line(run, tmp_path):
    photos(tmp_path, "3610.jpg", "3611.jpg")
    counts = printed(cli("predict", run, tmp_path, "--format", "nwpu", "--out", tmp_path))
    expected = [[3610, counts["3610.jpg"]], [3611, counts["3611.jpg"]]]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "submission.txt"), expected, atol=0.006)
    photos(tmp_path, "beach.jpg")
    assert (
        "beach.jpg" in cli("predict", run, tmp_path, "--format", "nwpu", "--out", tmp_path, fails=True).stderr
    )


def test_a_region_and_its_complement_add_up(run, tmp_path):
    (photo,), left = photos(tmp_path, "a.png", shape_hw=(150, 210)), np.zeros((150, 210), bool)
    left[:, :75] = True
    parts = []
    for mask in (left, ~left):
        path = helpers.write(tmp_path / "roi.png", Image.fromarray(mask))
        parts.append(printed(cli("predict", run, photo, "--roi", path))["a.png"])
    assert 0 < parts[0] < parts[1] and sum(parts) == pytest.approx(
        Counter.load(run).predict(photo).count, abs=0.02
    )
    helpers.write(path, Image.fromarray(left.T))
    assert "other proportions" in cli("predict", run, photo, "--roi", path, fails=True).stderr


def test_a_partial_last_cell_keeps_its_heads_at_the_images_edge():
    crowd = CrowdMap(np.array([[0, 3]], np.float32), 4, (2, 5))
    np.testing.assert_allclose(crowd.resized((2, 5)), [[0, 0, 0, 0, 1.5]] * 2)


@pytest.mark.parametrize("shape_hw", [(1, 1), (256, 257), (415, 700)])
def test_tiles_give_the_whole_images_map(run, monkeypatch, shape_hw):
    counter, rgb = Counter.load(run), np.array(helpers.texture(0, shape_hw))
    whole = counter.predict_rgb(rgb).cells
    monkeypatch.setattr(counter_module, "TILE_PX", 256)
    monkeypatch.setattr(counter_module, "TILE_MARGIN_PX", 32)
    np.testing.assert_allclose(counter.predict_rgb(rgb).cells, whole, rtol=0.01)


def test_the_network_never_sees_more_than_a_tile_of_a_huge_photo(run):
    counter, sides = Counter.load(run), []
    counter.network.register_forward_pre_hook(lambda _, inputs: sides.extend(inputs[0].shape[2:]))
    cells = counter.predict_rgb(np.zeros((4000, 6000, 3), np.uint8)).cells
    assert max(sides) <= counter_module.TILE_PX
    np.testing.assert_allclose(cells[4:-4, 4:-4], cells[9, 9], rtol=1e-4)  # No seam, and no gap.


def test_what_is_not_a_model_or_an_image_is_refused(run, tmp_path):
    (photo,) = photos(tmp_path, "a.jpg")
    torch.save({"weight": torch.ones(1)}, tmp_path / "other.pth")
    helpers.write(tmp_path / "cut.safetensors", (run / "model.safetensors").read_bytes()[:-9])
    for name in ("other.pth", "cut.safetensors"):
        assert (
            f"{name}: damaged, or not a checkpoint"
            in cli("predict", tmp_path / name, photo, fails=True).stderr
        )
    assert "no model.safetensors" in cli("predict", tmp_path, photo, fails=True).stderr
    with pytest.raises(GtbuildError, match="uint8 RGB"):
        Counter.load(run).predict_rgb(np.zeros((8, 8, 3)))


@pytest.mark.parametrize("name", ["counts.csv", "a.jpg.heatmap.jpg"])
def test_a_file_of_the_users_is_never_replaced(run, tmp_path, name):
    (photo,) = photos(tmp_path, "a.jpg")
    cli("predict", run, photo, "--out", tmp_path / "used")
    for folder in ("new", "used"):
        own = helpers.write(tmp_path / folder / name, "name,count\r\na.jpg,12\r\n")
        result = cli("predict", run, photo, "--out", own.parent, fails=True)
        assert name in result.stderr and not result.stdout
        assert own.read_bytes() == b"name,count\r\na.jpg,12\r\n"


def test_predictions_of_the_first_release_are_replaced(run, tmp_path):
    (photo,) = photos(tmp_path, "a.jpg")
    cli("predict", run, photo, "--out", tmp_path / "out")
    (tmp_path / "out" / LEDGER_NAME).unlink()
    assert "Replacing" in cli("predict", run, photo, "--out", tmp_path / "out").stderr


def test_a_photo_in_an_unreadable_format_is_named(run, tmp_path):
    photos(tmp_path, "a.jpg")
    helpers.write(tmp_path / "IMG_1.HEIC", b"\0\0\0\x18ftypheic" + bytes(99))
    result = cli("predict", run, tmp_path, fails=True)
    assert list(printed(result)) == ["a.jpg"] and "IMG_1.HEIC" in result.stderr


def test_a_count_that_is_not_finite_is_an_error(run, tmp_path):
    checkpoint = load_checkpoint(run / "model.safetensors")
    checkpoint.groups["model"]["head.bias"].fill_(float("nan"))
    save_checkpoint(tmp_path / "model.safetensors", checkpoint)
    result = cli("predict", tmp_path, *photos(tmp_path, "a.jpg"), fails=True)
    assert "the count is nan" in result.stderr and not result.stdout
