"""Decoding videos: order, times, seeking and damage."""

import struct

import cv2
import numpy as np
import pytest
from video_files import number_in, numbered_picture, write_video

from gtbuild.errors import GtbuildError
from gtbuild.video import BrokenVideoError, Video

KINDS = [("mp4", "libx264"), ("mkv", "libx264"), ("avi", "mjpeg"), ("avi", "libx264"), ("ts", "mpeg4")]


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_frames_come_in_order_and_by_number(tmp_path, suffix, codec):
    video = Video(write_video(tmp_path / f"a%d.{suffix}", 300, codec))
    found = [(frame.number, number_in(frame.rgb), round(frame.time_s, 3)) for frame in video.frames()]
    assert found == [(number, number, number / 10) for number in range(300)]
    assert (video.frame_count, video.shape_hw) == (300, (48, 80))
    for number in (299, 3, 4, 4, 250, 101, 0):
        assert number_in(video.frame(number).rgb) == number
    with pytest.raises(GtbuildError, match="has no frame 300"):
        video.frame(300)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_varying_frame_rate_is_no_damage(tmp_path, suffix):
    ticks = np.cumsum([0, *np.random.default_rng(0).integers(1, 9, 199)])
    video = Video(write_video(tmp_path / f"a.{suffix}", 200, ticks=ticks.tolist()))
    np.testing.assert_allclose([frame.time_s for frame in video.frames()], ticks / 10)
    assert number_in(video.frame(170).rgb) == 170


@pytest.mark.parametrize(("suffix", "codec"), KINDS[:3])
def test_a_cut_off_video_gives_its_frames_and_says_where_it_broke(tmp_path, suffix, codec):
    path = write_video(tmp_path / f"a.{suffix}", 60, codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    numbers = []
    with pytest.raises(BrokenVideoError) as refusal:
        for frame in Video(path).frames():
            numbers.append(number_in(frame.rgb))
    assert len(numbers) > 15 and numbers == list(range(len(numbers)))
    assert f"a.{suffix}: is damaged or cut off after {len(numbers)} frames" in str(refusal.value)


def test_a_turned_video_is_upright_as_in_opencv(tmp_path):
    path = write_video(tmp_path / "a.mp4", 2)
    one = 1 << 16
    identity = struct.pack(">5i", one, 0, 0, 0, one)
    before, _, after = path.read_bytes().rpartition(identity)
    path.write_bytes(before + struct.pack(">5i", 0, one, 0, -one, 0) + after)
    picture = Video(path).frame(0).rgb
    assert picture.shape[:2] == numbered_picture(0).shape[1::-1]
    np.testing.assert_allclose(picture, cv2.VideoCapture(str(path)).read()[1][..., ::-1], atol=3)


def test_what_is_no_video_is_named(tmp_path):
    write_video(tmp_path / "other.mp4", 2)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    (tmp_path / "empty.mp4").touch()
    for name in ("list.mp4", "empty.mp4", "absent.mp4"):
        with pytest.raises(GtbuildError, match=name):
            Video(tmp_path / name)
