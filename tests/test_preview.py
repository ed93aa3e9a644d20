"""What the pictures show, and which files they may replace."""

import numpy as np
import pytest
from helpers import refused, run, texture, write
from PIL import Image

from gtbuild import open_shards
from gtbuild.files import LEDGER_NAME
from gtbuild.reports.preview.drawing import BAND_COLOURS
from gtbuild.reports.preview.pairs import worst_pairs

PANEL_CORNER_XY = (2, 26)  # Past the border and the caption.


def preview(shards, out, *options):
    (path,) = run("preview", shards, "--out", out, *options).splitlines()
    return path, np.array(Image.open(path)).astype(int)


def test_a_head_gets_a_circle_of_its_size_in_its_bands_colour(tmp_path):
    write(tmp_path / "own/train/a.png", Image.new("RGB", (512, 256)))
    write(tmp_path / "own/labels.csv", "image,x,y\ntrain/a.png,100,60\n")
    run(
        "scale-maps",
        "--dataset",
        "custom",
        "--root",
        tmp_path / "own",
        "--out",
        tmp_path / "s",
        "--scale",
        "fixed",
    )
    _, picture = preview(tmp_path / "s", tmp_path / "pictures")

    left, top = PANEL_CORNER_XY
    first_panel = picture[top : top + 512, left : left + 1024]  # The photo, at twice its size.
    rows, columns = np.nonzero(first_panel.max(axis=2) > 128)
    radii = np.hypot(columns + 0.5 - 200, rows + 0.5 - 120)
    assert len(radii) > 250 and np.abs(radii - 50).max() < 1.5
    np.testing.assert_allclose(first_panel.max(axis=(0, 1)), BAND_COLOURS[3], atol=20)

    band_panels = np.split(picture[-258:-2], 4, axis=1)
    assert [panel.max() > 100 for panel in band_panels] == [False, False, False, True]


@pytest.fixture(scope="module")
def three_cameras(tmp_path_factory):
    """Camera c's labels are noisy, and b's slightly so."""
    folder = tmp_path_factory.mktemp("views")
    random = np.random.default_rng(0)
    rows = ["frame,view,person,x,y"]
    for person, place in enumerate(random.uniform(50, 300, (60, 2))):
        for camera, noise_px in (("a", 0), ("b", 0.3), ("c", 3)):
            x, y = place + random.normal(0, noise_px, 2)
            rows.append(f"1,{camera},{person},{x},{y}")
    write(folder / "own/labels.csv", "\n".join(rows))
    options = ("--labels-only", "--photo-size", "640,360", "--workers", 1)
    run("homographies", "--dataset", "custom", "--root", folder / "own", "--out", folder / "shards", *options)
    return folder / "shards"


def test_the_worst_pair_comes_first_and_any_pair_can_be_asked_for(three_cameras, tmp_path):
    (frame,) = open_shards(three_cameras)
    pairs = worst_pairs(frame)
    assert frame.residuals_px[pairs[0][::-1]] == np.nanmax(frame.residuals_px)
    assert 2 in pairs[0] and set(pairs[-1]) == {0, 1}

    _, by_default = preview(three_cameras, tmp_path)
    onto, warped = ("abc"[view] for view in pairs[0])
    _, asked = preview(three_cameras, tmp_path, "--pair", f"{warped},{onto}")
    np.testing.assert_array_equal(np.split(asked, 2)[0], np.split(by_default, 3)[0])
    assert "the cameras are a, b, c" in refused("preview", three_cameras, "--out", tmp_path, "--pair", "a,z")


def test_only_previews_are_replaced(three_cameras, tmp_path):
    path, picture = preview(three_cameras, tmp_path)
    (tmp_path / LEDGER_NAME).unlink()  # As version 0.2 left its folders.
    np.testing.assert_array_equal(preview(three_cameras, tmp_path)[1], picture)

    (tmp_path / LEDGER_NAME).unlink()
    texture().save(path)
    assert "gtbuild did not write" in refused("preview", three_cameras, "--out", tmp_path)
    assert Image.open(path).size == texture().size
