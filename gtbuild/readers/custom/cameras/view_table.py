"""One table for all cameras, with the columns frame, view, person, x and y."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import natural_key, suffix_of
from gtbuild.manifest import Manifest
from gtbuild.readers.custom.cameras import videos
from gtbuild.readers.custom.cameras.recording import (
    Recording,
    describe_rows,
    name_key,
    person_numbers,
    view_labels,
)
from gtbuild.readers.custom.cameras.view_photos import RowsOf, find_pictures
from gtbuild.readers.custom.classes import choose_heads
from gtbuild.readers.custom.marks import NotLabelsError, as_option
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.splits import split_named
from gtbuild.readers.custom.tables.cells import TABLE_SUFFIXES, Sheet, open_sheets
from gtbuild.readers.custom.tables.header import has_shape, plain
from gtbuild.readers.custom.tables.layout import Layout, find_layout
from gtbuild.readers.custom.tables.numbers import as_whole_number
from gtbuild.readers.custom.tables.photo_rows import all_marks
from gtbuild.readers.custom.tables.table import Table
from gtbuild.readers.custom.tables.unnamed import settle_width_and_height
from gtbuild.readers.custom.tools.mot import is_mot
from gtbuild.readers.label_file import check_decoded
from gtbuild.readers.multi_view.scene_search import SceneSearch
from gtbuild.records import Labels

WANTED_TABLE = "one table with the columns frame, view, person, x and y"
_KEYS = {"frame", "view", "person"}


class ViewTable(NamedTuple):
    path: str
    sheet: Sheet
    layout: Layout


def find_view_tables(paths: list[str], manifest: Manifest, problems: dict[str, str]) -> list[ViewTable]:
    """The sheets that have all the columns. `problems` gets what other tables lack."""
    tables = []
    for path in paths:
        if suffix_of(path) not in TABLE_SUFFIXES:
            continue
        with blaming(path, WANTED_TABLE):
            for sheet in open_sheets(path, manifest.encoding):
                try:
                    layout = find_layout(sheet.rows, manifest.columns)
                    # A MOT file holds one camera, even if --columns calls its ids views.
                    if not (is_mot(layout) and layout.roles.get("view", 1) == 1):
                        _require_columns(layout)
                        tables.append(ViewTable(path, sheet, layout))
                except NotLabelsError as error:
                    problems[path] = f"{path}: {error}"
    return tables


def _require_columns(layout: Layout) -> None:
    missing = sorted(_KEYS - layout.roles.keys())
    if not has_shape(layout.roles):
        missing += ["x", "y"]
    if missing:
        raise NotLabelsError(
            f"no column is named {', '.join(missing)}; if it has them, give --columns ROLE=N"
        )


def table_recording(found: ViewTable, photos: Photos, search: SceneSearch) -> Recording:
    path, sheet, layout = found
    with blaming(path, WANTED_TABLE):
        if not has_shape(search.manifest.columns):
            settle_width_and_height(layout, photos, path)
        table = Table(sheet, layout)
        search.remarks.append(f"Labels: table{as_option(layout.reading())}")
        rows_of = _rows_by_frame_and_view(table)
        views = sorted({view for frame in rows_of.values() for view in frame}, key=natural_key)
        recording = Recording(views, _heads(table, rows_of, search), splits=_stated_splits(table, rows_of))
        recording.photos = find_pictures(table, rows_of, views, photos, path)
        if not recording.photos:
            recording.videos = videos.find_videos(views, search.files, photos.root)
        if recording.videos and not search.labels_only:
            _find_video_frames(recording, layout)
    search.manifest = replace(search.manifest, format="table", columns=layout.reading())
    return recording


def _rows_by_frame_and_view(table: Table) -> RowsOf:
    frames = _names_in(table, "frame")
    views = _names_in(table, "view")
    if len(set(views)) < 2:
        raise GtbuildError("has fewer than two views, so there is no homography to fit")
    rows_of: RowsOf = defaultdict(lambda: defaultdict(list))
    for row, (frame, view) in enumerate(zip(frames, views, strict=True)):
        rows_of[frame][view].append(row)
    return rows_of


def _names_in(table: Table, role: str) -> list[str]:
    """Each row's frame or view, in the spelling that the table uses first."""
    column = table.text(role)
    if "" in column.values:
        raise GtbuildError(f"row {table.first_row_without(role)} lacks its frame or its view")
    check_decoded(" ".join(column.values))
    first_spelling: dict[str, str] = {}
    spellings = [first_spelling.setdefault(name_key(value), value) for value in column.values]
    return replace(column, values=spellings).tolist()


def _heads(table: Table, rows_of: RowsOf, search: SceneSearch) -> dict[str, dict[str, Labels]]:
    marked_rows = np.flatnonzero(np.isfinite(table.points_xy[:, 0]))
    marks = all_marks(table).at(marked_rows)
    rule = choose_heads([marks], search.manifest)
    search.remarks += describe_rows(rule, table.left_out)
    counted, points_xy, sides_wh = rule.heads(marks)
    head_rows = marked_rows[counted]
    person_ids = _person_ids(table, head_rows, is_told="person" in search.manifest.columns)
    head_of_row = np.full(len(table.points_xy), -1)
    head_of_row[head_rows] = np.arange(len(head_rows))

    def labels_in(rows: list[int]) -> Labels:
        heads = head_of_row[rows]
        heads = heads[heads >= 0]
        return view_labels(points_xy[heads], sides_wh[heads], person_ids[heads])

    return {frame: {view: labels_in(rows) for view, rows in own.items()} for frame, own in rows_of.items()}


def _person_ids(table: Table, rows: np.ndarray, is_told: bool) -> np.ndarray:
    people = table.text("person").at(rows)
    if "" in people.values and people.values.index("") in people.codes:
        row = table.first_row_without("person")
        raise GtbuildError(f"row {row} or a later one names no person; give each an id that all views share")
    ids = person_numbers(people.values)[people.codes]
    if len(np.unique(ids)) == len(ids) and not is_told:
        raise GtbuildError(
            "no person id occurs twice, as if they were row numbers; name the column with --columns person=N"
        )
    return ids


def _stated_splits(table: Table, rows_of: RowsOf) -> dict[str, str]:
    column = table.text("split")
    split_of_code = [split_named(word) for word in column.values]
    for word, split in zip(column.values, split_of_code, strict=True):
        if word and not split:
            raise GtbuildError(f"the split {word[:40]!r} is not train, val or test; rename it")
    splits: dict[str, str] = {}
    for frame, views in rows_of.items():
        codes = {code for rows in views.values() for code in column.codes[rows].tolist()}
        for split in filter(None, (split_of_code[code] for code in codes)):
            if splits.setdefault(frame, split) != split:
                raise GtbuildError(f"frame {frame} is in two splits; keep it in one")
    return splits


def _find_video_frames(recording: Recording, layout: Layout) -> None:
    if layout.header and plain(layout.header[layout.roles["frame"]]).startswith("time"):
        raise GtbuildError("gives times, and videos need frame numbers; add a column named `frame`")
    number_of = {frame: _frame_number(frame) for frame in recording.heads}
    frames_of = {
        view: [number_of[frame] for frame, views in recording.heads.items() if view in views]
        for view in recording.views
    }
    first = videos.first_frame_number(frames_of, recording.videos)
    videos.check_videos(recording.videos, {view: max(frames) - first for view, frames in frames_of.items()})
    recording.video_frames = {frame: number - first for frame, number in number_of.items()}


def _frame_number(name: str) -> int:
    number = as_whole_number(name)
    if number is None or number < 0 or not number.is_integer():
        raise GtbuildError(f"the frame {name[:40]!r} is no frame number; count a video's frames from 0 or 1")
    return int(number)
