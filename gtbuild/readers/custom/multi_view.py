"""A user's own cameras: a table of frame, view, person, x and y."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.files import natural_key
from gtbuild.manifest import SPLITS, Manifest
from gtbuild.points import inside, refuse_mix_ups
from gtbuild.readers.custom import splits
from gtbuild.readers.custom.classes import choose_heads
from gtbuild.readers.custom.collect import list_label_files
from gtbuild.readers.custom.marks import NotLabelsError, as_option
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.tables.cells import TABLE_SUFFIXES, Sheet, open_sheets
from gtbuild.readers.custom.tables.header import has_shape
from gtbuild.readers.custom.tables.layout import Layout, find_layout
from gtbuild.readers.custom.tables.numbers import as_number
from gtbuild.readers.custom.tables.photo_rows import all_marks, photo_sizes
from gtbuild.readers.custom.tables.table import Table, read_table
from gtbuild.readers.custom.tables.unnamed import settle_width_and_height
from gtbuild.readers.custom.tools.mot import is_mot
from gtbuild.readers.custom.view_photos import Pictures, RowsOf, find_pictures, name_key
from gtbuild.readers.label_file import box_sizes, check_decoded
from gtbuild.readers.multi_view.scene_search import NO_PHOTOS, SceneSearch
from gtbuild.records import NO_HEADS, Camera, FrameSource, Labels, SceneSource

_KEYS = {"frame", "view", "person"}
_WANTED = "one table with the columns frame, view, person, x and y"
_NO_ROWS = "frames with no rows for a view (`--unlabelled empty` takes it as empty)"


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    path, sheet, layout = _the_table(search)
    photos = Photos(search.root, search.files, search.labels_root)
    with blaming(path, _WANTED):
        if not has_shape(search.manifest.columns):
            settle_width_and_height(layout, photo_sizes(layout, photos, path))
        table = read_table(sheet, layout)
        rows_of = _rows_by_frame_and_view(table)
        views = sorted({view for frame in rows_of.values() for view in frame}, key=natural_key)
        pictures = find_pictures(table, rows_of, views, photos, path)
        heads = _TableHeads(table, search.manifest)
        cameras = [_camera(view, pictures, photos, search) for view in views]
        search.remarks.append(f"Labels: table{as_option(layout.reading())}")
        search.remarks += [
            f"Not counted: {count:,} {reason}" for reason, count in sorted(heads.left_out.items())
        ]
        _check(heads, rows_of, cameras, search)
        frames = []
        for name, split in _splits(table, rows_of, pictures, photos, search).items():
            images = [photos.root + pictures[name, view] for view in views if (name, view) in pictures]
            if len(rows_of[name]) < len(views) and search.unlabelled != "empty":
                search.skipped.add(_NO_ROWS, name)
            elif len(images) < len(views) and not search.labels_only:
                search.skipped.add(NO_PHOTOS, name)
            else:
                labels = tuple(heads.of(rows_of[name].get(view, [])) for view in views)
                files = () if search.labels_only else tuple(images)
                frames.append(FrameSource(name, split, tuple(range(len(views))), files, (), labels))
    for name in sorted(set(photos.names) - set(pictures.values()), key=natural_key):
        search.skipped.add("photos of no frame and view in the table", name)
    search.manifest = replace(search.manifest, format="table", columns=layout.reading())
    frames.sort(key=lambda frame: SPLITS.index(frame.split))
    return [SceneSource(search.manifest.name, tuple(cameras), tuple(frames))]


def _splits(
    table: Table, rows_of: RowsOf, pictures: Pictures, photos: Photos, search: SceneSearch
) -> dict[str, str]:
    """By a column, else by the photos' folders, else by time."""
    column = table.text("split")
    splits_by_code = [splits.split_named(word) for word in column.values]
    for word, split in zip(column.values, splits_by_code, strict=True):
        if word and not split:
            row = table.first_rows["split", word]
            raise GtbuildError(f"row {row}: the split {word[:40]!r} is not train, val or test")
    stated = {}
    for name in sorted(rows_of, key=natural_key):
        codes = {code for rows in rows_of[name].values() for code in column.codes[rows].tolist()}
        by_column = {splits_by_code[code] for code in codes} - {None}
        by_folder = {
            photos.split_of(pictures[name, view]) for view in rows_of[name] if (name, view) in pictures
        }
        named = by_column or by_folder - {None}
        if len(named) > 1:
            raise GtbuildError(f"frame {name} is in two splits; keep it in one")
        stated[name] = next(iter(named), None)
    if not any(stated.values()):
        search.remarks.append("Splits: the last frames are held out, since no folder or column names any")
        return dict(zip(stated, splits.in_order(len(stated), search.manifest.split_shares), strict=True))
    unstated = [name for name, split in stated.items() if not split]
    if unstated and "train" in stated.values():
        raise GtbuildError(
            f"frames {some_of(unstated)} have no split, and others do; give them train, val or test"
        )
    search.remarks.append("Splits: as the labels or folders name them")
    return {name: split or "train" for name, split in stated.items()}


def _check(heads: "_TableHeads", rows_of: RowsOf, cameras: list[Camera], search: SceneSearch) -> None:
    """A head off the image is unseen, so labels of the wrong scale would pass without this."""
    ids = []
    for camera in cameras:
        labels = heads.of([row for frame in rows_of.values() for row in frame.get(camera.name, [])])
        ids.append(np.asarray(labels.person_ids))
        refuse_mix_ups(labels.points_xy, camera.shape_hw, f"view {camera.name}")
        outside = np.count_nonzero(~inside(labels.points_xy, camera.shape_hw))
        if outside:
            search.remarks.append(
                f"{outside:,} points of view {camera.name} are off its image, and so unseen"
            )
    all_ids = np.concatenate(ids)
    if len(np.unique(all_ids)) == len(all_ids) and "person" not in search.manifest.columns:
        raise GtbuildError(
            "no person id occurs twice, as if they were row numbers; name the column with --columns person=N"
        )


class _TableHeads:
    """The table's rows as heads, with people numbered if they have names."""

    def __init__(self, table: Table, manifest: Manifest) -> None:
        marked = np.flatnonzero(np.isfinite(table.points_xy[:, 0]))
        marks = all_marks(table).at(marked)
        rule = choose_heads([marks], manifest)
        counted, self.points_xy, sides_wh = rule.heads(marks)
        rows = marked[counted]
        self.sizes = box_sizes(sides_wh)
        self.left_out = table.left_out + rule.left_out
        self.head_of_row = np.full(len(table.points_xy), -1)
        self.head_of_row[rows] = np.arange(len(rows))
        people = table.text("person").at(rows)
        if "" in people.values and people.values.index("") in people.codes:
            row = table.first_rows["person", ""]
            raise GtbuildError(
                f"row {row} or a later one names no person; give each an id that all views share"
            )
        self.ids = _person_ids(people.values)[people.codes]

    def of(self, rows: list[int]) -> Labels:
        heads = self.head_of_row[rows]
        heads = heads[heads >= 0]
        if not len(heads):
            return NO_HEADS
        sizes = self.sizes[heads]
        return Labels(self.points_xy[heads], sizes if sizes.all() else None, self.ids[heads])


def _person_ids(names: list[str]) -> np.ndarray:
    """Whole numbers stay as they are. Otherwise, people are numbered in the order of their names."""
    keys = [name_key(name) for name in names]
    people = sorted(set(keys) - {""}, key=natural_key)
    numbers = np.array([as_number(person) for person in people], float)
    are_whole = ((numbers % 1 == 0) & (np.abs(numbers) < 2**53)).all()
    id_of = dict(zip(people, numbers if are_whole else range(len(people)), strict=True))
    return np.array([id_of.get(key, 0) for key in keys], np.int64)


def _the_table(search: SceneSearch) -> tuple[str, Sheet, Layout]:
    tables = []
    problems = []
    for path in list_label_files(search.manifest, search.files, search.labels_root, TABLE_SUFFIXES):
        with blaming(path, _WANTED):
            for sheet in open_sheets(path, search.manifest.encoding):
                try:
                    tables.append((path, sheet, _layout_of_views(sheet, search.manifest)))
                except NotLabelsError as error:
                    problems.append(f"{path}: {error}")
    if len(tables) == 1:
        return tables[0]
    why = (
        f"found {some_of([path for path, *_ in tables])}; choose with --labels"
        if tables
        else some_of(problems, 2)
    )
    raise GtbuildError(f"{search.labels_root or search.root}: needs {_WANTED}. {why}")


def _layout_of_views(sheet: Sheet, manifest: Manifest) -> Layout:
    layout = find_layout(sheet.rows, manifest.columns)
    if is_mot(layout) and layout.roles.get("view", 1) == 1:
        raise NotLabelsError("is a MOT file, which holds one camera and has no column for the view")
    missing = sorted(_KEYS - layout.roles.keys()) + ([] if has_shape(layout.roles) else ["x", "y"])
    if missing:
        raise NotLabelsError(
            f"no column is named {', '.join(missing)}; if it has them, give --columns ROLE=N"
        )
    return layout


def _rows_by_frame_and_view(table: Table) -> RowsOf:
    names = {}
    for role in ("frame", "view"):
        column = table.text(role)
        if "" in column.values:
            raise GtbuildError(f"row {table.first_rows[role, '']} lacks its frame or its view")
        check_decoded(" ".join(column.values))
        first_spelling: dict[str, str] = {}
        spellings = [first_spelling.setdefault(name_key(value), value) for value in column.values]
        names[role] = replace(column, values=spellings).tolist()
    if len(set(names["view"])) < 2:
        raise GtbuildError("has fewer than two views, so there is no homography to fit")
    rows_of: RowsOf = defaultdict(lambda: defaultdict(list))
    for row, (frame, view) in enumerate(zip(names["frame"], names["view"], strict=True)):
        rows_of[frame][view].append(row)
    return rows_of


def _camera(view: str, pictures: Pictures, photos: Photos, search: SceneSearch) -> Camera:
    if search.manifest.photo_size:
        return Camera(view, search.shape_hw)
    shapes = (photos.shape_hw(photo) for (_, its_view), photo in pictures.items() if its_view == view)
    shape_hw = next(filter(None, shapes), None)
    if shape_hw is None:
        raise GtbuildError(
            f"{search.root}: has no photos of view {view}. Name them VIEW/FRAME.jpg or VIEW_FRAME.jpg, "
            "or add an `image` column. Without photos, give --labels-only and --photo-size WIDTH,HEIGHT."
        )
    return Camera(view, shape_hw)
