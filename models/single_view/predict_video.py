"""Counting a video frame by frame. Pictures and tables go straight to disk, so any length fits in memory."""

import csv
import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from gtbuild.errors import GtbuildError, naming
from gtbuild.files import OutputFolder, spreadsheet_text
from gtbuild.video import Video, VideoFrame
from gtbuild_models.counter import CrowdMap
from gtbuild_models.single_view.overlay_video import OverlayVideo
from gtbuild_models.single_view.pre_labels import HEAD_COLUMNS, head_rows
from gtbuild_models.single_view.predict import OVERLAY_SUFFIX, PLOT_SUFFIX, Request

COUNTS_SUFFIX = ".counts.csv"
POINTS_SUFFIX = ".points.csv"
TIME_COLUMNS = ("frame", "time_s")
_TIME_TOLERANCE_S = 0.001  # Matroska rounds times to this.


def video_outputs(name: str, request: Request) -> list[str]:
    """The files that `count_video` writes."""
    suffixes = [COUNTS_SUFFIX, PLOT_SUFFIX]
    if request.with_points:
        suffixes.append(POINTS_SUFFIX)
    if request.with_overlay:
        suffixes.append(OVERLAY_SUFFIX)
    return [name + suffix for suffix in suffixes]


def count_video(name: str, path: Path, request: Request, out: OutputFolder | None) -> None:
    """Count a video. If it breaks off, or on Ctrl-C, the files are finished before the error is raised."""
    video = Video(path)
    files = None
    stop: BaseException | None = None
    with ExitStack() as open_files:
        try:
            for frame in sampled(video.frames(), request.every_s):
                with naming(path):
                    crowd, zone_counts = request.regions.apply(path, request.counter.predict_frame(frame.rgb))
                counts = [crowd.count, *zone_counts.values()]
                if out:  # Opened this late, so that a video without one good frame replaces nothing.
                    files = files or _VideoFiles(name, video, request, out, open_files)
                    files.add(frame, crowd, counts)
                request.show(f"{name}@{frame.time_s:.3f}s", counts)
        except (GtbuildError, KeyboardInterrupt) as error:
            stop = error
    if files:
        files.write_plot(is_whole=stop is None)
    if stop:
        raise stop


def sampled(frames: Iterator[VideoFrame], every_s: float | None) -> Iterator[VideoFrame]:
    """The first frame at or after each multiple of `every_s`. All frames if that is None."""
    if every_s is None:
        yield from frames
        return
    last_interval = None
    for frame in frames:
        interval = math.floor((frame.time_s + _TIME_TOLERANCE_S) / every_s)
        if interval != last_interval:
            yield frame
        last_interval = interval


class _VideoFiles:
    """The files of one video. They are complete when `open_files` closes."""

    def __init__(
        self, name: str, video: Video, request: Request, out: OutputFolder, open_files: ExitStack
    ) -> None:
        self._name = name
        self._request = request
        self._out = out
        self._open_files = open_files
        self._times_s = array("d")  # For the plot. Arrays take eight bytes a number.
        self._curves = {column: array("d") for column in ("count", *request.regions.zones)}
        self._write_counts = self._open_table(COUNTS_SUFFIX, list(self._curves))
        self._write_head = self._open_table(POINTS_SUFFIX, HEAD_COLUMNS) if request.with_points else None
        self._overlay = None
        if request.with_overlay:
            temporary = open_files.enter_context(out.writing(name + OVERLAY_SUFFIX))
            frame_s = max(request.every_s or 0, 1 / video.frames_per_second)
            self._overlay = OverlayVideo(temporary, frame_s, request.with_points)
            open_files.callback(self._overlay.close)

    def _open_table(self, suffix: str, columns: Sequence[str]) -> Callable[[list[object]], object]:
        """Start a CSV file, and return the function that adds a row."""
        temporary = self._open_files.enter_context(self._out.writing(self._name + suffix))
        writer = csv.writer(self._open_files.enter_context(temporary.open("w", encoding="utf-8", newline="")))
        writer.writerow([*TIME_COLUMNS, *map(spreadsheet_text, columns)])
        return writer.writerow

    def add(self, frame: VideoFrame, crowd: CrowdMap, counts: Sequence[float]) -> None:
        time_cells = [frame.number, f"{frame.time_s:.3f}"]
        self._write_counts([*time_cells, *(f"{count:.7g}" for count in counts)])
        self._times_s.append(frame.time_s)
        for curve, count in zip(self._curves.values(), counts, strict=True):
            curve.append(count)
        if self._write_head:
            for cells in head_rows(crowd.heads(frame.rgb.shape[:2])):
                self._write_head([*time_cells, *cells])
        if self._overlay:
            self._overlay.add(frame, crowd)

    def write_plot(self, is_whole: bool) -> None:
        from gtbuild_models.single_view.count_plot import count_plot  # matplotlib is slow to import.

        title = f"{self._name}, counted by {self._request.run_name}"
        if not is_whole:
            title += " (it stopped before the end)"
        self._out.write(self._name + PLOT_SUFFIX, count_plot(self._times_s, self._curves, title))
