"""`cli predict` on videos, its zones, and the colour scale of heat maps."""

import tracemalloc

import av
import cv2
import helpers
import numpy as np
import pytest
from PIL import Image
from predict_support import read_rows, save_model, spot_finder, spots  # noqa: F401
from test_training_support import cli, tiny_model  # noqa: F401
from video_files import write_video

from gtbuild.video import Video
from gtbuild_models.counter import Counter
from gtbuild_models.pictures import full_colour_heads, heat_map


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "spots.safetensors", "spots")


def write_arrivals(path, frames=4, shape_hw=(96, 160)):
    """A lossless video, at 2 frames a second. In frame n, n + 1 heads stand in a row from the left."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png", rate=2, height=shape_hw[0], width=shape_hw[1], pix_fmt="rgb24")
        for number in range(frames):
            rgb = spots([(20 + 40 * index, 40) for index in range(number + 1)], shape_hw)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode(None))
    return path


def write_columns(path, left, right, shape_hw=(96, 160)):
    mask = np.zeros(shape_hw, bool)
    mask[:, left:right] = True
    return helpers.write(path, Image.fromarray(mask))


def column(path, name):
    return [float(row[name]) for row in read_rows(path)]


@pytest.mark.parametrize("resizing", [{}, {"max_long_side": 50}, {"short_side": [64, 96]}])
def test_each_frame_counts_as_the_same_picture_from_a_file(tmp_path, resizing):
    video = write_video(tmp_path / "clip.mp4", 5)
    for frame in Video(video).frames():
        helpers.write(tmp_path / f"frames/{frame.number}.png", Image.fromarray(frame.rgb))
    model = save_model(tmp_path / "tiny.safetensors", "tiny", **resizing)
    cli("predict", model, tmp_path / "frames", video, "--out", tmp_path / "out")
    counts = column(tmp_path / "out/clip.mp4.counts.csv", "count")
    assert counts == column(tmp_path / "out/counts.csv", "count") and len(set(counts)) == 5


@pytest.mark.parametrize(
    ("ticks", "every_s", "expected"),
    [
        (None, 0.3, [0, 3, 6, 9]),
        (None, 0.25, [0, 3, 5, 8]),
        (None, 0.01, list(range(10))),
        (None, 60, [0]),
        ([0, 1, 2, 35, 36, 37, 40, 41, 49, 50], 1, [0, 3, 6, 9]),
    ],
)
def test_every_goes_by_the_frames_own_times(model, tmp_path, ticks, every_s, expected):
    video = write_video(tmp_path / "clip.mkv", 10, ticks=ticks)
    result = cli("predict", model, video, "--every", every_s, "--out", tmp_path)
    assert column(tmp_path / "clip.mkv.counts.csv", "frame") == expected
    times_s = [(ticks or range(10))[number] / 10 for number in expected]
    assert column(tmp_path / "clip.mkv.counts.csv", "time_s") == times_s
    assert result.stdout.split()[::2] == [f"clip.mkv@{time_s:.3f}s" for time_s in times_s]


def test_a_cut_off_video_keeps_its_counts_and_says_where_it_broke(model, tmp_path):
    whole = write_video(tmp_path / "in/b.mp4", 30)
    helpers.write(tmp_path / "in/a.mp4", whole.read_bytes()[: whole.stat().st_size // 2])
    helpers.write(tmp_path / "in/c.mp4", "no video")
    out = tmp_path / "out"
    result = cli("predict", model, tmp_path / "in", "--overlay", "--out", out, fails=True)
    kept = len(read_rows(out / "a.mp4.counts.csv"))
    assert 0 < kept < 25 and f"a.mp4: is damaged or cut off after {kept} frames, at " in result.stderr
    assert Video(out / "a.mp4.overlay.mp4").frame_count == kept and (out / "a.mp4.counts.png").exists()
    assert len(read_rows(out / "b.mp4.counts.csv")) == 30
    assert "c.mp4: is no video" in result.stderr and not list(out.glob("*c.mp4*"))


def test_ctrl_c_keeps_the_counts_so_far(model, tmp_path, monkeypatch):
    usual = Counter.predict_frame

    def until_three_heads(counter, rgb):
        crowd = usual(counter, rgb)
        if crowd.count == 3:
            raise KeyboardInterrupt
        return crowd

    monkeypatch.setattr(Counter, "predict_frame", until_three_heads)
    result = cli("predict", model, write_arrivals(tmp_path / "a.mov"), "--out", tmp_path, fails=True)
    assert result.exit_code == 130 and column(tmp_path / "a.mov.counts.csv", "count") == [1, 2]


def test_memory_does_not_grow_with_the_video(model, tmp_path):
    peaks = []
    for frames in (2, 20, 220):  # The first run imports.
        video = write_video(tmp_path / f"{frames}.mp4", frames)
        tracemalloc.start()
        cli("predict", model, video)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 200 * (48 * 80 * 3) / 10


def test_zones_are_counted_in_videos_and_photos(model, tmp_path):
    write_arrivals(tmp_path / "a.mov")
    helpers.write(tmp_path / "a.png", Image.fromarray(spots([(20, 40), (60, 40), (140, 40)])))
    left = write_columns(tmp_path / "left.png", 0, 80)
    wide = write_columns(tmp_path / "wide.png", 20, 80, (48, 80))
    zones = ("--zone", f"left={left}", "--zone", f"-$_wide$ 门={wide}")
    result = cli("predict", model, tmp_path, "--every", 0.5, *zones, "--out", tmp_path / "out")
    assert result.stdout.splitlines()[:2] == ["a.png\t3.00\t2.00\t2.00", "a.mov@0.000s\t1.00\t1.00\t0.00"]
    assert read_rows(tmp_path / "out/counts.csv") == [
        {"name": "a.png", "count": "3", "left": "2", "'-$_wide$ 门": "2"}
    ]
    assert column(tmp_path / "out/a.mov.counts.csv", "left") == [1, 2, 2, 2]
    assert column(tmp_path / "out/a.mov.counts.csv", "'-$_wide$ 门") == [0, 1, 2, 3]


def test_a_zone_ends_where_the_region_of_interest_ends(model, tmp_path):
    photo = helpers.write(tmp_path / "a.png", Image.fromarray(spots([(20, 40), (60, 40), (140, 40)])))
    roi = write_columns(tmp_path / "roi.png", 0, 62)  # Through the middle of a cell of the second head.
    zone = write_columns(tmp_path / "zone.png", 20, 31, (48, 80))
    words = ("predict", model, photo, "--roi", roi, "--zone", f"z={zone}")
    assert cli(*words).stdout == "a.png\t1.75\t0.75\n"
    write_columns(zone, 100, 160)
    assert "lies outside --roi" in cli(*words, fails=True).stderr


def test_wrong_options_are_refused(model, tmp_path):
    video = write_arrivals(tmp_path / "a.mov")
    mask = write_columns(tmp_path / "mask.png", 0, 80)
    square = write_columns(tmp_path / "square.png", 0, 9, (50, 50))
    out = ("--out", tmp_path / "out")
    for message, words in {
        "such as gate=gate.png": (video, "--zone", mask),
        "does not exist": (video, "--zone", "a=absent.png"),
        "a column 'a'": (video, "--zone", f"a={mask}", "--zone", f"a={mask}"),
        "a column 'count'": (video, "--zone", f"count={mask}"),
        "other proportions": (video, "--zone", f"a={square}", *out),
        "seconds or more": (video, "--every", "nan"),
        "needs --out": (video, "--overlay"),
        "--density does not apply to videos": (video, "--density", *out),
        "--every does not apply to photos": (mask, "--every", 1),
    }.items():
        assert message in cli("predict", model, *words, fails=True).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [(), ("--points",)])
def test_the_overlay_keeps_the_frames_times_and_is_no_input(model, tmp_path, options):
    write_arrivals(tmp_path / "a.mov", shape_hw=(95, 161))
    words = ("predict", model, tmp_path, "--every", 1, "--overlay", *options, "--out", tmp_path)
    assert cli(*words).stdout == cli(*words).stdout == "a.mov@0.000s\t1.00\na.mov@1.000s\t3.00\n"
    first, second = Video(tmp_path / "a.mov.overlay.mp4").frames()
    assert (first.time_s, second.time_s) == (0, 1) and second.rgb.shape == (96, 162, 3)
    helpers.write(tmp_path / "a.mov.overlay.mp4", "mine")
    assert "did not write" in cli(*words, fails=True).stderr


def test_the_heads_of_a_video_are_listed_by_frame(model, tmp_path):
    cli("predict", model, write_arrivals(tmp_path / "a.mov", 2), "--points", "--out", tmp_path)
    found = [(row["frame"], row["x"], row["y"]) for row in read_rows(tmp_path / "a.mov.points.csv")]
    assert found == [("0", "20.000", "40.000"), ("1", "20.000", "40.000"), ("1", "60.000", "40.000")]


def test_clips_beside_photos_are_named_and_left_out(model, tmp_path):
    write_arrivals(tmp_path / "a.mov")
    helpers.write(tmp_path / "a.png", Image.fromarray(spots([])))
    result = cli("predict", model, tmp_path)
    assert result.stdout == "a.png\t0.00\n" and "a.mov" in result.stderr


def test_a_heat_maps_colours_are_those_of_its_scale():
    density = np.zeros((10, 10))
    density[:, :5] = 35 / 100**2
    density[:5, 5:] = 10 / 100**2
    assert full_colour_heads(density) == 40 and full_colour_heads(0 * density) == 10
    picture = heat_map(np.zeros((400, 400, 3), np.uint8), density, 0)
    middle_colour = cv2.applyColorMap(np.uint8([[127]]), cv2.COLORMAP_TURBO)[0, 0, ::-1]
    np.testing.assert_allclose(picture[100, 300], 0.6 * middle_colour, atol=1)  # A quarter of the top.
    assert np.abs(picture[340:, 240:].astype(int) - middle_colour).max(axis=2).min() <= 4  # On the bar.
