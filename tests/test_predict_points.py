"""`cli predict --points`, and reading its label files back."""

from xml.etree import ElementTree

import helpers
import numpy as np
import pytest
from PIL import Image
from predict_support import SPOT_PX, read_rows, save_model, spot_finder, spots  # noqa: F401
from test_training_support import cli, tiny_model  # noqa: F401

import gtbuild

ZOOM = 2  # The photos have twice the size that the model works at.
HEADS_XY = {
    "a/x.png": [(20, 12), (100, 60), (148, 88)],
    "b/x.png": [(40, 40)],
    "-1 é&<b>,.png": [(12, 80), (60, 20)],
    "nobody.png": [],
    "turned.jpg": [(24, 16), (120, 72)],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("points")
    for name, points_xy in HEADS_XY.items():
        helpers.write(folder / "photos" / name, Image.fromarray(spots(points_xy, zoom=ZOOM)))
    exif = Image.Exif()
    exif[0x0112] = 6  # Stored on its side.
    stored = np.rot90(spots(HEADS_XY["turned.jpg"], zoom=ZOOM))
    Image.fromarray(stored).save(folder / "photos/turned.jpg", exif=exif, quality=95)
    model = save_model(folder / "model.safetensors", "spots", max_long_side=160)
    cli("predict", model, folder / "photos", "--points", "--out", folder / "out")
    return folder


@pytest.mark.parametrize(
    ("labels", "options"), [("points.csv", ()), ("points.cvat.xml", ("--unlabelled", "empty"))]
)
def test_the_heads_are_read_back_in_pixels_of_the_upright_original(folder, tmp_path, labels, options):
    options += ("--labels", folder / "out" / labels)
    helpers.run(*helpers.scale_maps(folder / "photos", tmp_path, *options, dataset="custom"))
    found = {sample.name: sorted(sample.points_xy.tolist()) for sample in gtbuild.open_shards(tmp_path)}
    assert found == {name: [[ZOOM * x, ZOOM * y] for x, y in heads] for name, heads in HEADS_XY.items()}


def test_the_table_has_sizes_a_row_for_nobody_and_no_formula(folder):
    rows = read_rows(folder / "out/points.csv")
    assert {row["size"] for row in rows} == {f"{ZOOM * SPOT_PX}.00", ""}
    assert [row["image"] for row in rows if not row["x"]] == ["nobody.png"]
    assert rows[0]["image"] == "./-1 é&<b>,.png"


def test_the_xml_has_what_cvat_reads(folder):
    root = ElementTree.parse(folder / "out/points.cvat.xml").getroot()
    assert root.findtext("version") == "1.1" and root.findtext("meta/task/labels/label/name") == "head"
    assert [image.attrib for image in root.iter("image")] == [
        {"id": str(index), "name": name, "width": "320", "height": "192"}
        for index, name in enumerate(sorted(HEADS_XY))
    ]
    (shape,) = root.find("image[@name='b/x.png']")
    assert shape.tag == "points"
    assert shape.attrib.items() >= {"label": "head", "occluded": "0", "points": "80.000,80.000"}.items()


def test_each_head_is_circled(folder):
    drawn = np.array(Image.open(folder / "out/b/x.png.points.jpg")).astype(int)
    changed = np.abs(drawn - spots(HEADS_XY["b/x.png"], zoom=ZOOM)).max(axis=2) > 60
    rows, columns = np.nonzero(changed[30:])  # The count is above.
    distances = np.hypot(columns + 0.5 - 80, rows + 30.5 - 80)
    assert len(distances) > 20 and np.median(distances) == pytest.approx(SPOT_PX, abs=1.5)


def test_heads_outside_the_region_are_left_out(folder, tmp_path):
    roi = helpers.write(tmp_path / "roi.png", Image.fromarray(np.tile(np.arange(160) >= 80, (96, 1))))
    photo = folder / "photos/a/x.png"
    cli("predict", folder / "model.safetensors", photo, "--points", "--roi", roi, "--out", tmp_path)
    assert sorted(row["x"] for row in read_rows(tmp_path / "points.csv")) == ["200.000", "296.000"]


def test_corrected_labels_are_never_replaced(folder, tmp_path):
    words = ("predict", folder / "model.safetensors", folder / "photos/b", "--points", "--out", tmp_path)
    cli(*words)
    corrected = (tmp_path / "points.csv").read_bytes() + b"x.png,5,5,,\r\n"
    (tmp_path / "points.csv").write_bytes(corrected)
    assert "points.csv" in cli(*words, fails=True).stderr
    (tmp_path / ".gtbuild-files").unlink()  # Now it looks like a folder of version 0.2.
    assert "points.csv" in cli(*words, fails=True).stderr
    assert (tmp_path / "points.csv").read_bytes() == corrected


def test_what_cannot_give_points_is_refused_before_any_work(folder, tmp_path):
    counts_only = save_model(tmp_path / "tiny.safetensors", "tiny")
    result = cli("predict", counts_only, folder / "photos", "--points", "--out", tmp_path / "out", fails=True)
    assert "--model sizenet" in result.stderr and not result.stdout
    model = folder / "model.safetensors"
    assert "needs --out" in cli("predict", model, folder / "photos", "--points", fails=True).stderr
    odd = helpers.write(tmp_path / "a\x07.png", helpers.texture())
    assert "Rename it" in cli("predict", model, odd, "--points", "--out", tmp_path / "out", fails=True).stderr
    assert not (tmp_path / "out").exists()
