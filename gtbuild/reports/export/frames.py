"""The multi-view layout: a folder for each frame, with its views and how they relate, all in pixels."""

import io
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.images import open_photo
from gtbuild.multiview.geometry import Status
from gtbuild.reports.export.counts import CountRow, count_remarks, count_tables
from gtbuild.reports.export.names import folder_name, numbered_apart
from gtbuild.reports.export.request import ExportOptions, ExportPlan, Rendered
from gtbuild.shards.frames import Frame, View
from gtbuild.shards.reader import Shards


@dataclass(frozen=True)
class ExportedFrame:
    frame: Frame  # Only copies of it are read, so that their arrays are freed.
    folder: str
    has_pictures: bool
    stride: int

    @property
    def split(self) -> str:
        return self.frame.split

    @cached_property
    def count(self) -> int:
        """The people in its views."""
        return len(np.unique(np.concatenate([view.person_ids for view in copy(self.frame).views])))

    @property
    def file_names(self) -> list[str]:
        suffixes = ("npz", "jpg") if self.has_pictures else ("npz",)
        numbers = range(len(copy(self.frame).views))
        views = [f"view{number}.{suffix}" for number in numbers for suffix in suffixes]
        return [f"{self.folder}/{name}" for name in ("frame.npz", *views)]

    def render(self) -> Rendered:
        frame = copy(self.frame)
        contents = [self._frame_file(frame)]
        for view in frame.views:
            contents.append(_view_file(view))
            if self.has_pictures:
                contents.append(open_photo(view.image_bytes, view.name).plain_jpeg())
        return Rendered(contents)

    def _frame_file(self, frame: Frame) -> bytes:
        return _npz_bytes(
            cameras=[view.camera for view in frame.views],
            count=frame.count,
            homographies_px=in_pixels(frame.homographies, frame.views[0].shape_hw),
            fitted=frame.status == Status.FITTED,
            status=frame.status,
            matching=frame.matching,
            unmatched=frame.unmatched,
            stride=self.stride,
        )


def plan_frames(shards: Shards, options: ExportOptions) -> ExportPlan:
    if options != ExportOptions(options.format, options.out, options.split):
        raise GtbuildError(f"--format {options.format} keeps the shards' splits and sizes; give only --split")
    frames = list(shards)
    folders = numbered_apart([folder_name(frame.name) for frame in frames], [frame.split for frame in frames])
    has_pictures = not shards.index_file.options["labels_only"]
    items = [
        ExportedFrame(frame, f"{frame.split}/{folder}", has_pictures, shards.settings["stride"])
        for frame, folder in zip(frames, folders, strict=True)
    ]
    rows = [
        CountRow(item.folder, item.frame.name, item.split, item.count, copy(item.frame).count)
        for item in items
        if item.split in options.splits
    ]
    remarks = list(count_remarks(rows, cause="the data set counts other people than the views show"))
    return ExportPlan(items, "frames", partial(_lists, rows, options), remarks=remarks)


def in_pixels(homographies: np.ndarray, shape_hw: tuple[int, int]) -> np.ndarray:
    """Turn (..., 3, 3) matrices between normalised points into matrices between pixel positions."""
    height, width = shape_hw
    to_pixels = np.array([[width / 2, 0, width / 2], [0, height / 2, height / 2], [0, 0, 1]])
    return to_pixels @ homographies @ np.linalg.inv(to_pixels)


def _lists(
    rows: Sequence[CountRow], options: ExportOptions, annotations: dict[str, Any]
) -> Iterator[tuple[str, bytes]]:
    return count_tables(rows, options.splits)


def _view_file(view: View) -> bytes:
    arrays = {"points_xy": view.points_xy, "person_ids": view.person_ids, "density": view.density}
    roi = view.roi
    if roi is not None:
        arrays["roi"] = roi
    return _npz_bytes(**arrays)


def _npz_bytes(**arrays: Any) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()
