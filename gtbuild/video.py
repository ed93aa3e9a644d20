"""Decoding video files, one frame at a time.

PyAV is used because it tells a cut-off file from a whole one and seeks to an exact frame. OpenCV does
neither when the frame rate varies.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.files import suffix_of

VIDEO_SUFFIXES = ("mp4", "m4v", "mov", "avi", "mkv", "webm", "mpg", "mpeg", "ts", "mts", "wmv", "flv", "3gp")
# FFmpeg's names for those containers. Others, such as playlists, would open further files or links.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv"
_INDEXED_CONTAINERS = ("mov", "avi", "matroska")  # In these, seeking lands on a key frame.
_DURATION_TOLERANCE_S = 0.25  # A header's duration is rounded, and may include the sound's padding.
_FRAMES_TO_CHECK = 8  # Before seeking is trusted.
_SEEK_BEYOND_FRAMES = 100  # Decoding up to a nearer frame costs less than going back to its key frame.


class BrokenVideoError(GtbuildError):
    """The video is damaged or cut off. The frames before that place were good."""


def is_video(path: str) -> bool:
    return suffix_of(path) in VIDEO_SUFFIXES


@dataclass(frozen=True)
class VideoFrame:
    number: int  # Counted from 0.
    time_s: float  # Since the first frame.
    decoded: av.VideoFrame

    @cached_property
    def rgb(self) -> np.ndarray:
        """The upright picture, (H, W, 3) uint8. Frames that are passed over are never converted."""
        quarter_turns = round(self.decoded.rotation / 90)
        return np.ascontiguousarray(np.rot90(self.decoded.to_ndarray(format="rgb24"), quarter_turns))


class Video:
    """A video file. Memory does not grow with its length, apart from one time stamp a frame for seeking."""

    def __init__(self, path: Path | str) -> None:
        self.path = str(path)
        with self._open() as (_, stream):
            self.frames_per_second = float(stream.average_rate or stream.guessed_rate or 1)
        self._current: VideoFrame | None = None
        self._following: Iterator[VideoFrame] = iter(())

    @cached_property
    def shape_hw(self) -> tuple[int, int]:
        height, width, _ = self.frame(0).rgb.shape
        return height, width

    @cached_property
    def frame_count(self) -> int:
        """How many frames the file holds. Those of a cut-off file count up to the cut."""
        if self._time_stamps is not None:
            return len(self._time_stamps)
        count = 0
        try:
            for _ in self.frames():
                count += 1
        except BrokenVideoError:
            pass
        return count

    def frames(self) -> Iterator[VideoFrame]:
        """All frames in order. After the last good frame of a damaged file, raises `BrokenVideoError`."""
        return self._decode_from(0)

    def frame(self, number: int) -> VideoFrame:
        """One frame, counted from 0. Asking in rising order decodes each frame once."""
        current = self._current
        self._current = None  # So that the next call starts afresh if this one raises.
        if current is None or number < current.number or self._is_worth_seeking(number - current.number):
            self._following = self._decode_from(number)
            current = next(self._following, None)
        while current is not None and current.number < number:
            current = next(self._following, None)
        if current is None or current.number != number:
            raise GtbuildError(
                f"{self.path}: has no frame {number:,}, counted from 0; is it the right video?"
            )
        self._current = current
        return current

    def _is_worth_seeking(self, frames_ahead: int) -> bool:
        return frames_ahead > _SEEK_BEYOND_FRAMES and self._time_stamps is not None

    @cached_property
    def _time_stamps(self) -> np.ndarray | None:
        """Each frame's time stamp, read without decoding. None where seeking could not be exact."""
        try:
            with self._open() as (container, stream):
                if not container.format.name.startswith(_INDEXED_CONTAINERS):
                    return None
                packets = (packet for packet in container.demux(stream) if packet.size)
                stamps = [packet.pts for packet in packets if not (packet.is_discard or packet.is_corrupt)]
            first_stamps = [frame.decoded.pts for frame in islice(self.frames(), _FRAMES_TO_CHECK)]
        except av.FFmpegError, BrokenVideoError:
            return None
        if None in stamps or len(set(stamps)) < len(stamps):
            return None
        stamps.sort()
        return np.array(stamps) if stamps[:_FRAMES_TO_CHECK] == first_stamps else None

    def _decode_from(self, start: int) -> Iterator[VideoFrame]:
        """Frames from `start` or from some frame before it."""
        stamps = self._time_stamps if start > _SEEK_BEYOND_FRAMES else None
        number = -1
        time_s = 0.0
        with self._open() as (container, stream):
            first_stamp = None
            if stamps is not None:
                first_stamp = int(stamps[0])
                # Frames just before a key frame may depend on earlier ones, so aim well before `start`.
                container.seek(int(stamps[min(start, len(stamps)) - _SEEK_BEYOND_FRAMES]), stream=stream)
            try:
                for decoded in _decoded_frames(container, stream, from_start=stamps is None):
                    stamp = decoded.pts or 0
                    number = number + 1 if stamps is None else int(np.searchsorted(stamps, stamp))
                    if first_stamp is None:
                        first_stamp = stamp
                    if decoded.pts is None or container.format.name == "avi":
                        time_s = number / self.frames_per_second  # AVI keeps no times of display.
                    else:
                        time_s = float((stamp - first_stamp) * stream.time_base)
                    yield VideoFrame(number, time_s, decoded)
            except av.FFmpegError, EOFError:
                where = f"after {number + 1:,} frames, at {time_s:.2f} s"
                raise BrokenVideoError(
                    f"{self.path}: is damaged or cut off {where}; copy or export it again"
                ) from None
        if number < 0:
            raise BrokenVideoError(f"{self.path}: holds no frame that can be decoded; export it again")

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        """The container and its video stream."""
        try:
            container = av.open(f"file:{self.path}", options={"format_whitelist": _CONTAINERS})
        except OSError as error:
            raise GtbuildError(f"{self.path}: cannot be opened ({error.strerror}); check the path") from None
        except av.FFmpegError:
            raise BrokenVideoError(
                f"{self.path}: is no video, or was cut off before its index was written; "
                "copy or export it again"
            ) from None
        with container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise GtbuildError(f"{self.path}: has no pictures that FFmpeg decodes; export it as H.264")
            yield container, stream


def _decoded_frames(container: Any, stream: Any, from_start: bool) -> Iterator[av.VideoFrame]:
    """Decode to the end. Raises EOFError if the file holds less than its header states."""
    packets = 0
    end_s = 0.0
    for packet in container.demux():
        if not packet.size:
            continue
        if packet.pts is not None:
            end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        if packet.is_corrupt:
            raise EOFError
        packets += 1
        yield from stream.decode(packet)
    has_all_packets = from_start and 0 < stream.frames <= packets
    if not has_all_packets and end_s < _stated_end_s(container, stream):
        raise EOFError
    yield from stream.decode(None)  # The decoder holds a few frames back.


def _stated_end_s(container: Any, stream: Any) -> float:
    """A time that a whole file reaches. 0 if the header does not say."""
    if container.format.name == "avi":  # FFmpeg shortens a cut-off AVI's duration, but not its frame count.
        return float((stream.frames - 1) * stream.time_base)
    return (container.duration or 0) / av.time_base - _DURATION_TOLERANCE_S
