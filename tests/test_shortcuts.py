"""The quick ways through a build give what the plain ways give."""

import io

import numpy as np
import pytest
from PIL import Image

from gtbuild.errors import GtbuildError
from gtbuild.images import open_photo
from gtbuild.jobs.lockstep import in_lockstep


def test_tasks_take_turns_and_results_come_in_order_as_early_as_they_can():
    log = []

    def task(name, pauses):
        for step in range(pauses):
            log.append(f"{name}{step}")
            yield
        log.append(f"{name} ends")
        return name

    for name in in_lockstep([task("a", 2), task("b", 0), task("c", 2)]):
        log.append(f"got {name}")
    assert log == ["a0", "b ends", "c0", "a1", "c1", "a ends", "got a", "got b", "c ends", "got c"]


def jpeg(mode="RGB", **options):
    noise = np.random.default_rng(0).integers(0, 256, (13, 17, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).resize((171, 133)).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(jpeg(), id="plain"),
        pytest.param(jpeg(subsampling=0), id="full chroma"),
        pytest.param(jpeg(progressive=True), id="progressive"),
        pytest.param(jpeg(keep_rgb=True), id="rgb"),
        pytest.param(jpeg("L"), id="grey"),
        pytest.param(jpeg("CMYK"), id="cmyk"),
        pytest.param(jpeg().replace(b"\xff\xda", b"\0\0\0\xff\xda"), id="stray bytes"),
    ],
)
def test_a_jpeg_has_pillows_pixels(data, capfd):
    np.testing.assert_array_equal(open_photo(data, "a.jpg").rgb, Image.open(io.BytesIO(data)).convert("RGB"))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("side", [128, 64, 32, 16])
def test_a_thumbnail_has_the_pixels_of_pillows_reduced_decoding(side):
    file = io.BytesIO()
    Image.open(io.BytesIO(jpeg())).resize((128, 128)).save(file, "JPEG")
    reduced = Image.open(file)
    reduced.draft("L", (side, side))
    np.testing.assert_array_equal(open_photo(file.getvalue(), "a.jpg").grey_thumbnail(side), reduced)


def test_a_jpeg_that_is_cut_short_is_refused_also_for_a_thumbnail():
    with pytest.raises(GtbuildError, match=r"a\.jpg.*truncated"):
        open_photo(jpeg()[:-300], "a.jpg").grey_thumbnail(16)
