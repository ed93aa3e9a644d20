"""A user's own cameras: a table of frame, view, person, x and y."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.files import natural_key
from gtbuild.manifest import SPLITS
from gtbuild.pipelines.heads import refuse_mix_ups
from gtbuild.points import inside
from gtbuild.readers.custom import splits
from gtbuild.readers.custom.classes import choose_classes
from gtbuild.readers.custom.collect import list_label_files
from gtbuild.readers.custom.formats import TABLE_SUFFIXES, sheets_of
from gtbuild.readers.custom.header import has_shape
from gtbuild.readers.custom.marks import NotLabelsError, as_option, folded
from gtbuild.readers.custom.numbers import as_number
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.table import Table, find_table
from gtbuild.readers.custom.table_marks import settle_width_and_height
from gtbuild.readers.custom.view_photos import find_pictures, name_key
from gtbuild.readers.label_file import box_sizes
from gtbuild.readers.multi_view.scene_search import NO_PHOTOS, SceneSearch
from gtbuild.records import NO_HEADS, Camera, FrameSource, Labels, SceneSource

_KEYS = {"frame", "view", "person"}
_WANTED = "one table with the columns frame, view, person, x and y"


RowsOf = dict[str, dict[str, list[int]]]  # By frame and view.
Pictures = dict[tuple[str, str], str]  # Photos' names, by frame and view.


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    (path, table), photos = _the_table(search), Photos(search.root, search.files, search.labels_root)
    with blaming(path, _WANTED):
        rows_of = _rows_by_frame_and_view(table)
        views = sorted({view for frame in rows_of.values() for view in frame}, key=natural_key)
        pictures = find_pictures(table, rows_of, views, photos, path)
        if not has_shape(search.manifest.columns):
            keys = {row: (f, v) for f in rows_of for v, rows in rows_of[f].items() for row in rows}
            settle_width_and_height(table, [pictures.get(keys[row]) for row in sorted(keys)], photos)
        heads = _Heads(table, search, path)
        cameras = [_camera(view, pictures, photos, search) for view in views]
        search.remarks.append(f"Labels: table{as_option(table.reading())}")
        _check(heads, rows_of, cameras, search)
        frames = []
        for name, split in _splits(table, rows_of, pictures, photos, search).items():
            images = [photos.root + photo for view in views if (photo := pictures.get((name, view)))]
            if len(rows_of[name]) < len(views) and search.unlabelled != "empty":
                search.skipped.add(
                    "frames with no rows for a view (`--unlabelled empty` takes it as empty)", name
                )
            elif len(images) < len(views) and not search.labels_only:
                search.skipped.add(NO_PHOTOS, name)
            else:
                labels = tuple(heads.of(rows_of[name].get(view, [])) for view in views)
                files = () if search.labels_only else tuple(images)
                frames.append(FrameSource(name, split, tuple(range(len(views))), files, (), labels))
    for name in sorted(set(photos.names) - set(pictures.values()), key=natural_key):
        search.skipped.add("photos of no frame and view in the table", name)
    search.manifest = replace(search.manifest, format="table", columns=table.reading())
    frames.sort(key=lambda frame: SPLITS.index(frame.split))
    return [SceneSource(search.manifest.name, tuple(cameras), tuple(frames))]


def _splits(
    table: Table, rows_of: RowsOf, pictures: Pictures, photos: Photos, search: SceneSearch
) -> dict[str, str]:
    """By a column, else by the photos' folders, else by time."""
    column, stated = table.splits(), {}
    for name in sorted(rows_of, key=natural_key):
        named = {column[row] for rows in rows_of[name].values() for row in rows} - {None}
        named = named or {
            photos.split_of(pictures[name, v]) for v in rows_of[name] if (name, v) in pictures
        } - {None}
        if len(named) > 1:
            raise GtbuildError(f"frame {name} is in two splits; keep it in one")
        stated[name] = next(iter(named), None)
    if any(stated.values()):
        search.remarks.append("Splits: as the labels or folders name them")
        return {name: split or "train" for name, split in stated.items()}
    search.remarks.append("Splits: the last frames are held out, since no folder or column names any")
    return dict(zip(stated, splits.in_order(len(stated), search.manifest.split_shares), strict=True))


def _check(heads: "_Heads", rows_of: RowsOf, cameras: list[Camera], search: SceneSearch) -> None:
    """A head off the image is unseen, so labels of the wrong scale would pass without this."""
    by_view = [
        heads.of([row for frame in rows_of.values() for row in frame.get(c.name, [])]) for c in cameras
    ]
    for camera, labels in zip(cameras, by_view, strict=True):
        refuse_mix_ups(labels.points_xy, camera.shape_hw, f"view {camera.name}")
        if outside := np.count_nonzero(~inside(labels.points_xy, camera.shape_hw)):
            search.remarks.append(
                f"{outside:,} points of view {camera.name} are off its image, and so unseen"
            )
    ids = np.concatenate([np.asarray(labels.person_ids) for labels in by_view])
    if len(np.unique(ids)) == len(ids) and "person" not in search.manifest.columns:
        raise GtbuildError(
            "no person id occurs twice, as if they were row numbers; name the column with --columns person=N"
        )


class _Heads:
    """The table's rows as heads, with people numbered if they have names."""

    def __init__(self, table: Table, search: SceneSearch, path: str) -> None:
        self.boxes, people = table.boxes(), [name_key(cell) for cell in table.cells("person")]
        classes = [folded(name) for name in table.cells("class")]
        marked = np.flatnonzero(np.isfinite(self.boxes[:, 0]))
        chosen = choose_classes(Counter(classes[row] for row in marked), search.manifest.classes, path)
        self.counted = {row for row in marked.tolist() if classes[row] in chosen}
        if nameless := [table.row_numbers[row] for row in sorted(self.counted) if not people[row]]:
            raise GtbuildError(f"row {nameless[0]} names no person; give each an id that all views share")
        values = {person: as_number(person) for person in sorted(set(people) - {""}, key=natural_key)}
        whole = all(
            value is not None and value.is_integer() and abs(value) < 2**53 for value in values.values()
        )
        ids = {
            person: int(value or 0) if whole else number
            for number, (person, value) in enumerate(values.items())
        }
        self.ids = np.array([ids.get(person, 0) for person in people], np.int64)

    def of(self, rows: list[int]) -> Labels:
        if not (rows := [row for row in rows if row in self.counted]):
            return NO_HEADS
        sizes = box_sizes(self.boxes[rows, 2:])
        return Labels(self.boxes[rows, :2], sizes if sizes.all() else None, self.ids[rows])


def _the_table(search: SceneSearch) -> tuple[str, Table]:
    tables, problems = [], []
    for path in list_label_files(search.manifest, search.files, search.labels_root, TABLE_SUFFIXES):
        try:
            with blaming(path, _WANTED):
                sheets = [rows for rows in sheets_of(path).values() if any(map(any, rows))]
                found = [find_table(rows, search.manifest.columns) for rows in sheets]
                found = [table for table in found if has_shape(table.roles) and table.roles.keys() >= _KEYS]
                if not found:
                    raise NotLabelsError(
                        "its header lacks some; name them with --columns frame=1,view=2,person=3,x=4,y=5"
                    )
                tables += [(path, table) for table in found]
        except NotLabelsError as error:
            problems.append(str(error))
    if len(tables) != 1:
        why = (
            f"found {some_of([path for path, _ in tables])}; choose with --labels"
            if tables
            else some_of(problems, 2)
        )
        raise GtbuildError(f"{search.labels_root or search.root}: needs {_WANTED}. {why}")
    return tables[0]


def _rows_by_frame_and_view(table: Table) -> RowsOf:
    rows_of: RowsOf = defaultdict(lambda: defaultdict(list))
    frames, views = dict[str, str](), dict[str, str]()  # The first spelling of each.
    for row, (frame, view) in enumerate(zip(table.cells("frame"), table.cells("view"), strict=True)):
        if not frame or not view:
            raise GtbuildError(f"row {table.row_numbers[row]} lacks its frame or its view")
        rows_of[frames.setdefault(name_key(frame), frame)][views.setdefault(name_key(view), view)].append(row)
    if len(views) < 2:
        raise GtbuildError("has fewer than two views, so there is no homography to fit")
    return rows_of


def _camera(view: str, pictures: Pictures, photos: Photos, search: SceneSearch) -> Camera:
    if search.manifest.photo_size:
        return Camera(view, search.shape_hw)
    shapes = (photos.shape_hw(photo) for (_, its_view), photo in pictures.items() if its_view == view)
    if (shape_hw := next(filter(None, shapes), None)) is None:
        raise GtbuildError(
            f"{search.root}: has no photos of view {view}. Name them VIEW/FRAME.jpg or VIEW_FRAME.jpg, "
            "or add an `image` column. Without photos, give --labels-only and --photo-size WIDTH,HEIGHT."
        )
    return Camera(view, shape_hw)
