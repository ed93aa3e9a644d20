"""Pictures of ground truth, to check it by eye."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import OutputFolder
from gtbuild.images import encode, load_photo
from gtbuild.jobs.job import resolve_names
from gtbuild.manifest import SCALE_MAPS
from gtbuild.reports.preview.drawing import BORDER_PX, CAPTION_GREY
from gtbuild.reports.preview.heads import draw_sample
from gtbuild.reports.preview.pairs import Pair, draw_pairs, worst_pairs
from gtbuild.shards.frames import Frame
from gtbuild.shards.reader import Shards


def write_previews(
    shards: Shards, out: Path, count: int, names: Sequence[str] = (), cameras: tuple[str, str] | None = None
) -> Iterator[Path]:
    """Draw the named samples, or else `count` evenly spread ones. `cameras` asks for one pair of views."""
    candidates = _with_cameras(shards, cameras) if cameras else shards
    samples = _choose(candidates, count, names)
    ending = f".{cameras[0]}-{cameras[1]}.preview.png" if cameras else ".preview.png"
    file_names = [(sample.name + ending).replace("/", "-") for sample in samples]
    folder = OutputFolder(out, recognise=_looks_like_a_preview)
    folder.check(file_names)

    for sample, file_name in zip(samples, file_names, strict=True):
        if shards.kind == SCALE_MAPS:
            picture = draw_sample(sample, shards.settings)
        else:
            pairs = _both_directions(sample, cameras) if cameras else worst_pairs(sample)
            picture = draw_pairs(sample, pairs, shards.settings["stride"])
        yield folder.write(file_name, encode(picture, ".png"))


def _choose(samples: Sequence[Any], count: int, names: Sequence[str]) -> list[Any]:
    if names:
        wanted = resolve_names((sample.name for sample in samples), names, "--name")
        return [sample for sample in samples if sample.name in wanted]
    positions = np.linspace(0, len(samples) - 1, min(count, len(samples))).astype(int)
    return [samples[position] for position in positions]


def _with_cameras(shards: Shards, cameras: tuple[str, str]) -> list[Frame]:
    if shards.kind == SCALE_MAPS:
        raise GtbuildError(f"{shards.folder}: holds single photos, and --pair is for multi-view shards")
    frames = [frame for frame in shards if set(cameras) <= {view.camera for view in frame.views}]
    if not frames or cameras[0] == cameras[1]:
        known = some_of(shards[0].scene.cameras, most=20)
        raise GtbuildError(
            f"--pair {','.join(cameras)}: no frame has these two views; the cameras are {known}"
        )
    return frames


def _both_directions(frame: Frame, cameras: tuple[str, str]) -> list[Pair]:
    names = [view.camera for view in frame.views]
    first, second = (names.index(camera) for camera in cameras)
    return [(second, first), (first, second)]


def _looks_like_a_preview(path: Path) -> bool:
    """Every preview begins with a black border, and then a caption."""
    try:
        picture = load_photo(path).rgb
    except GtbuildError:
        return False
    corner = picture[: BORDER_PX + 1, BORDER_PX : BORDER_PX + 1, 0]
    return corner.ravel().tolist() == [0] * BORDER_PX + [CAPTION_GREY]
