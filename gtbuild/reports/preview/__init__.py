"""Pictures of ground truth, to check it by eye."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.files import output_path, write_atomically
from gtbuild.images import encode
from gtbuild.jobs.exclude import resolve_names
from gtbuild.manifest import SCALE_MAPS
from gtbuild.reports.preview.heads import draw_sample
from gtbuild.reports.preview.pairs import draw_frame
from gtbuild.shards.reader import open_shards


def write_previews(
    folder: Path, out: Path, split: str | None, count: int, names: Sequence[str]
) -> Iterator[Path]:
    shards = open_shards(folder, split)
    if not shards:
        raise GtbuildError(f"{folder}: has no {split} samples")
    if names:
        wanted = resolve_names(shards, names, "--name")
        samples = [sample for sample in shards if sample.name in wanted]
    else:
        samples = [shards[i] for i in np.linspace(0, len(shards) - 1, min(count, len(shards))).astype(int)]
    for sample in samples:
        picture = (draw_sample if shards.kind == SCALE_MAPS else draw_frame)(sample, shards.settings)
        # The added ending keeps a preview from ever replacing the photo that it shows.
        path = output_path(out, f"{sample.name.replace('/', '-')}.preview.png")
        write_atomically(path, encode(picture, ".png"), durable=False)
        yield path
