"""Finding the photo of each frame and view."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gtbuild.errors import GtbuildError, some_of
from gtbuild.readers.custom.cameras.recording import Pictures, name_key
from gtbuild.readers.custom.frames import FrameFinder
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.tables.table import Table
from gtbuild.readers.label_file import check_decoded
from gtbuild.readers.multi_view.camera_names import match_cameras
from gtbuild.readers.multi_view.scene_search import unpadded

RowsOf = dict[str, dict[str, list[int]]]  # Rows of the table, by frame and view.
_MOT_PHOTO_FOLDER = "img1"  # It has this name for every camera.


def find_series(views: list[str], photos: Photos) -> dict[str, dict[int, str]]:
    """For each view that has any, its photos by the last number in their names."""
    series = FrameFinder(photos).series  # By a pattern such as `cam1/frame_#`.
    places = {
        pattern: [place for place in pattern.partition("#")[0].split("/") if place != _MOT_PHOTO_FOLDER]
        for pattern in series
    }
    found = {}
    for view, patterns in match_cameras(views, places).items():
        found[view] = {number: photo for pattern in patterns for number, photo in series[pattern].items()}
        if len(found[view]) < sum(len(series[pattern]) for pattern in patterns):
            raise GtbuildError(
                f"the frames of camera {view} could be those of {some_of(patterns)}; keep one set"
            )
    return found


def _number(name: str) -> str:
    """`cam01` is view 1, and `frame_0004` is frame 4."""
    digits = re.findall(r"\d+", name)
    return unpadded(digits[0]) if len(digits) == 1 else name_key(name)


def find_pictures(table: Table, rows_of: RowsOf, views: list[str], photos: Photos, path: str) -> Pictures:
    """The photo of each frame and view: from a column, or by the one naming that fits most of them."""
    if "image" in table.texts:
        return _from_column(table, rows_of, photos, path)
    for simplify in (name_key, _number):
        frame_of = {simplify(name): name for name in rows_of}
        view_of = {simplify(name): name for name in views}
        if len(frame_of) < len(rows_of) or len(view_of) < len(views):
            continue
        namings: dict[str, dict[tuple[str, str], set[str]]] = defaultdict(lambda: defaultdict(set))
        for photo in photos.names:
            for naming, view, frame in _readings(photo):
                if simplify(view) in view_of and simplify(frame) in frame_of:
                    namings[naming][frame_of[simplify(frame)], view_of[simplify(view)]].add(photo)
        best = max(namings.values(), key=len, default={})
        ties = sum(len(naming) == len(best) for naming in namings.values())
        if {view for _, view in best} != set(views):
            continue
        if ties > 1 or any(len(found) > 1 for found in best.values()):
            raise GtbuildError(
                "its frames and views fit the photos' names in two ways; add an `image` column"
            )
        return {key: found.pop() for key, found in best.items()}
    return {}


def _from_column(table: Table, rows_of: RowsOf, photos: Photos, path: str) -> Pictures:
    column = table.texts["image"]
    check_decoded(" ".join(column.values))
    photos.note_references(column.values)
    pictures = {}
    for frame, views in rows_of.items():
        for view, rows in views.items():
            photo = photos.named(column.values[column.codes[rows[0]]], path)
            if photo:
                pictures[frame, view] = photo
    return pictures


def _readings(photo: str) -> Iterator[tuple[str, str, str]]:
    """Each way to read a photo's path as a view and a frame: the naming, the view and the frame."""
    *folders, stem = photo.rpartition(".")[0].split("/")
    if folders:
        yield "VIEW/FRAME", folders[-1], stem
        yield "FRAME/VIEW", stem, folders[-1]
    for cut in re.finditer(r"[_ -]", stem):
        yield "VIEW_FRAME", stem[: cut.start()], stem[cut.end() :]
        yield "FRAME_VIEW", stem[cut.end() :], stem[: cut.start()]
