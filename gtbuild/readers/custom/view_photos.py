"""Finding the photo of each frame and view."""

import re
from collections import defaultdict
from functools import lru_cache

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import folded
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.table import Table
from gtbuild.readers.multi_view.scene_search import unpadded


@lru_cache(maxsize=1 << 16)  # Each row of a table repeats its frame and view.
def name_key(name: str) -> str:
    return unpadded(folded(name))


def _number(name: str) -> str:
    """`cam01` is view 1, and `frame_0004` is frame 4."""
    digits = re.findall(r"\d+", name)
    return unpadded(digits[0]) if len(digits) == 1 else name_key(name)


def find_pictures(
    table: Table, rows_of: dict[str, dict[str, list[int]]], views: list[str], photos: Photos, path: str
) -> dict[tuple[str, str], str]:
    """The photo of each frame and view: from a column, or by the one naming that fits most of them."""
    if "image" in table.roles:
        cells = table.cells("image")
        named = {
            (f, v): photos.named(cells[rows[0]], path) for f in rows_of for v, rows in rows_of[f].items()
        }
        return {key: photo for key, photo in named.items() if photo}
    for simplify in (name_key, _number):
        frame_of, view_of = ({simplify(name): name for name in names} for names in (rows_of, views))
        namings: dict[tuple[bool, bool], dict[tuple[str, str], list[str]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for photo in photos.names:
            *folders, stem = photo.rpartition(".")[0].split("/")
            cuts = [(True, folders[-1], stem)] if folders else []
            cuts += [(False, stem[: cut.start()], stem[cut.end() :]) for cut in re.finditer(r"[_ -]", stem)]
            for by_folder, *halves in cuts:
                for view_first in (True, False):
                    view, frame = map(simplify, halves if view_first else halves[::-1])
                    if view in view_of and frame in frame_of:
                        namings[by_folder, view_first][frame_of[frame], view_of[view]].append(photo)
        best = sorted(namings.values(), key=len, reverse=True)
        if (
            best
            and {view for _, view in best[0]} == set(views)
            and len(view_of) == len(views)
            and len(frame_of) == len(rows_of)
        ):
            if any(len(set(found)) > 1 for found in best[0].values()) or (
                len(best) > 1 and len(best[1]) == len(best[0])
            ):
                raise GtbuildError(
                    "its frames and views fit the photos' names in two ways; add an `image` column"
                )
            return {key: found[0] for key, found in best[0].items()}
    return {}
