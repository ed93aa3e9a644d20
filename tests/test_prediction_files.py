"""`cli evaluate` on other programs' counts and points."""

import csv
import json
import runpy
from pathlib import Path

import helpers
import numpy as np
import openpyxl
import pytest
from test_training_support import TinyFinder, build_set, build_shards, cli, tiny_model, torch, train  # noqa: F401

from gtbuild import open_shards
from gtbuild_models.networks import NETWORKS
from gtbuild_models.scoring.prediction_file import read_predictions

EXAMPLE = Path(__file__).parents[1] / "examples/train_own_network.py"


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """The photos are halved. The two splits share their stems, as ShanghaiTech's do."""
    folder = tmp_path_factory.mktemp("photos")
    return build_set(folder, "--max-long-side", 96, shape_hw=(144, 192), train=[3, 4, 5, 6], test=[0, 30, 40])


def scores(source, shards, *words):
    return json.loads(cli("evaluate", source, "--data", shards, "--json", *words).stdout)


def refusal(text, shards, folder, *words):
    message = cli(
        "evaluate", helpers.write(folder / "p.csv", text), "--data", shards, *words, fails=True
    ).stderr
    assert "p.csv: " in message
    return message


def points_table(shards, change):
    """The true heads, changed on their way from the original photos' pixels."""
    rows = ["name,x,y", "img_0001,,"]
    for sample in open_shards(shards, "test"):
        rows += [f"{sample.name},{x:.4f},{y:.4f}" for x, y in change(2 * sample.points_xy)]
    return "\n".join(rows)


def test_our_own_predictions_score_as_the_run_does(shards, tmp_path, monkeypatch):
    monkeypatch.setitem(NETWORKS, "tiny", TinyFinder)
    run = tmp_path / "run"
    train(shards, run)
    cli("predict", run, shards.with_name("data") / "Test", "--points", "--out", tmp_path / "out")
    expected = scores(run, shards)
    assert expected["f1"] > 0
    for table in (tmp_path / "out/counts.csv", run / "evaluation/shards-test.csv"):
        found = scores(table, shards)
        for name in ("mae", "rmse", "nae", "bias"):
            assert found[name] == pytest.approx(expected[name], abs=1e-4)
    found = scores(tmp_path / "out/points.csv", shards)
    for name in ("precision", "recall", "f1", "f1_4px", "f1_head"):
        assert found[name] == expected[name]
    assert found["mae"] == pytest.approx(expected["mae"], abs=0.5)
    assert "NWPU's rule" in cli("evaluate", run, "--data", shards).stdout


@pytest.mark.parametrize(
    "text",
    [
        "name,count\nTest/img_0001.jpg,1.5\nTest/img_0002.jpg,27\nTest/img_0003.jpg,40",
        "img_0001 1.5\nimg_0002 27\nimg_0003 40\n",
        "\ufeffOur results\r\n\r\nFile Name;Count\r\nIMG_0003.JPG;40\r\nIMG_0002.JPG;27\r\n"
        "IMG_0001.JPG;1,5\r\nTotal;68,5",
        ",image,count,pred\n0,C:\\x\\test\\img_0001.jpg,0,1.5\n1,/x/test/images/img_0002.png,30,27\n2,GT_img_0003.mat,40,40",
        "Datei\tAnzahl\nimg_0001.npy\t1.5\nimg_0002_ann.mat\t27\nimg_0003.h5\t4e1",
    ],
)
def test_counts_as_programs_and_people_save_them(shards, tmp_path, text):
    result = scores(helpers.write(tmp_path / "p.csv", text), shards)
    assert (result["images"], result["mae"], result["bias"]) == (3, 1.5, -0.5)


def test_a_workbook(shards, tmp_path):
    book = openpyxl.Workbook()
    for row in [("name", "count"), ("img_0001", 1.5), ("img_0002", 27), ("img_0003", 40)]:
        book.active.append(row)
    book.save(tmp_path / "p.xlsx")
    assert scores(tmp_path / "p.xlsx", shards)["mae"] == 1.5


@pytest.mark.parametrize(
    "rows, message",
    [
        ("img_0001,1 img_0002,2", "no row for 1 of the 3 test photos"),
        ("img_0001,1 img_0002,2 img_0003,3 cat.jpg,4", "not in these shards: cat.jpg"),
        ("img_0001,1 img_0002,2 img_0003,3 img_0002,2", "several counts for img_0002"),
        ("img_0001,1 img_0002,2 img_0003,3 Test/img_0002.jpg,2", "both name Test/img_0002.jpg"),
        ("img_0001,1 img_0002,2 img_0003,3 img_0004,4", "names that fit both splits"),
        ("train/img_0001,1 train/img_0002,2 train/img_0003,3", "names none of the 3 test photos"),
        ("img_0001,1 img_0002, img_0003,3", "no count for img_0002"),
        ("img_0001,1 img_0002,nan img_0003,3", "row 3: 'nan' is not a finite number"),
        ("img_0001,1 img_0002,2,5 img_0003,3", "row 3 has more cells"),
        ("img_0001,1 ,2 img_0003,3", "row 3 names no photo"),
        ("", "no rows"),
    ],
)
def test_no_row_is_dropped_in_silence(shards, tmp_path, rows, message):
    assert message in refusal("\n".join(["name,count", *rows.split()]), shards, tmp_path)


def test_a_first_row_is_not_taken_for_a_header(shards, tmp_path):
    assert "not in these shards: cat" in refusal(
        "cat,4\nimg_0001,1\nimg_0002,2\nimg_0003,3", shards, tmp_path
    )


def test_the_header_shows_the_separator(tmp_path):
    table = helpers.write(tmp_path / "p.csv", "name,count\nframe 0001,7\nframe 0002,9")
    assert read_predictions(table, "", bool).counts == {"frame 0001": 7, "frame 0002": 9}


def test_unclear_columns_are_refused(shards, tmp_path):
    assert "not clear" in refusal("img_0001,0,1\nimg_0002,30,31\nimg_0003,40,41", shards, tmp_path)
    assert "several columns of counts" in refusal("name,pred,estimate\nimg_0001,0,1", shards, tmp_path)


def test_what_is_left_out_on_request_is_named(shards, tmp_path):
    text = "name,count\nTest/img_0002.jpg,32\nTrain/img_0002.jpg,4\ncat.jpg,1"
    words = (helpers.write(tmp_path / "p.csv", text), "--data", shards, "--skip-unknown", "--missing")
    skipped = cli("evaluate", *words, "skip").stdout
    for part in ("1 of 3     2.00", "Test/img_0001.jpg, Test/img_0003.jpg", "cat.jpg", "Train/img_0002.jpg"):
        assert part in skipped
    assert json.loads(cli("evaluate", *words, "zero", "--json").stdout)["mae"] == 14


def test_points_have_known_scores(shards, tmp_path):
    exact = scores(helpers.write(tmp_path / "p.csv", points_table(shards, lambda xy: xy)), shards)
    assert [exact[name] for name in ("mae", "game3", "f1", "f1_4px", "f1_head")] == [0, 0, 1, 1, 1]
    half = scores(helpers.write(tmp_path / "p.csv", points_table(shards, lambda xy: xy[::2])), shards)
    assert (half["precision"], half["recall"], half["game2"]) == pytest.approx((1, 0.5, 35 / 3))


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda xy: xy / (192, 144), "fractions"),
        (lambda xy: xy[:, ::-1], "(y, x)"),
        (lambda xy: xy / 2, "resized photos"),
        (lambda xy: xy * 3, "outside their photos"),
        (lambda xy: np.vstack([xy, xy]), "written twice"),
    ],
)
def test_points_that_were_meant_otherwise_are_refused(shards, tmp_path, change, message):
    assert message in refusal(points_table(shards, change), shards, tmp_path)


@pytest.mark.parametrize("layout", ["csrnet", "points", "p2pnet"])
def test_the_names_and_pixels_of_an_export(tmp_path, layout):
    for seed, stem in enumerate(["Train/a", "Train/b", "Test/a_jpg.rf.01", "Test/two images"]):
        helpers.write(tmp_path / f"data/{stem}.jpg", helpers.texture(seed))
        points = np.random.default_rng(seed).uniform(0, 48, (9 + seed, 2))
        helpers.write(tmp_path / f"data/{stem}_ann.mat", {"annPoints": points})
    shards = build_shards(tmp_path, "--dataset", "qnrf")
    export = tmp_path / "export"
    helpers.run("export", shards, "--format", layout, "--out", export)
    rows = list(csv.DictReader((export / "counts_test.csv").read_text().splitlines()))
    text = "".join(f"{Path(row['exported_file']).stem},{row['official_count']}\n" for row in rows)
    assert scores(helpers.write(tmp_path / "counts.csv", text), shards)["mae"] == 0
    if layout == "points":  # It enlarges these photos.
        labels = sorted(export.glob("test/*.npy"))
        text = "".join(f"{path.stem},{x:.4f},{y:.4f}\n" for path in labels for x, y in np.load(path))
        assert scores(helpers.write(tmp_path / "p.csv", text), shards, "--export", export)["f1_4px"] == 1
        assert "--export" in refusal(text, shards, tmp_path)


def test_the_example_trains_a_network_whose_counts_can_be_scored(shards, tmp_path, capsys):
    assert len(EXAMPLE.read_text().splitlines()) < 50
    torch.manual_seed(0)
    runpy.run_path(str(EXAMPLE))["train"](shards, 5, tmp_path / "counts.csv", pretrained=False)
    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(errors) == 5 and errors[-1] < errors[0]
    assert scores(tmp_path / "counts.csv", shards)["images"] == 3
