"""Shards in the layouts that other code bases read."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gtbuild.density import density_map
from gtbuild.errors import GtbuildError
from gtbuild.files import output_path, write_atomically
from gtbuild.images import open_photo
from gtbuild.jobs.local import in_parallel
from gtbuild.manifest import SCALE_MAPS
from gtbuild.scale.neighbours import mean_neighbour_distance
from gtbuild.shards.reader import open_shards
from gtbuild.shards.samples import Sample
from gtbuild.shards.schema import Json
from gtbuild.shards.writer import close_to_bytes, memory_file, write_maps

_PER_CALL = 16


@dataclass
class Export:
    folder: Path
    split: str | None
    layout: str
    out: Path
    head_sizes: bool
    overwrite: bool

    def __post_init__(self) -> None:
        self.shards = open_shards(self.folder, self.split)
        if self.shards.kind != SCALE_MAPS:
            raise GtbuildError(
                f"{self.folder}: holds multi-view shards, and these layouts are for single photos"
            )
        if not self.shards:
            raise GtbuildError(f"{self.folder}: has no {self.split} samples")
        if self.head_sizes and self.layout != "bayesian":
            raise GtbuildError("--head-sizes is for --format bayesian")
        # The folder might be the data set itself, whose photos have these very names.
        if not self.overwrite and self.out.exists() and any(self.out.iterdir()):
            raise GtbuildError(
                f"{self.out}: is not empty. Choose a new folder, or replace files with --overwrite."
            )
        self.stems = _stems([(sample.split, sample.name) for sample in self.shards])

    def run(self, workers: int | None, advance: Callable[[int], None]) -> int:
        """Write the files, and return the number of heads."""
        starts = range(0, len(self.stems), _PER_CALL)
        calls = [
            (
                self.shards[at : at + _PER_CALL],
                self.stems[at : at + _PER_CALL],
                self.layout,
                self.out.absolute(),
                self.head_sizes,
            )
            for at in starts
        ]
        for written in in_parallel(_write_photos, calls, workers):
            advance(written)
        if self.layout == "coco":
            write_atomically(
                self.out / "annotations.json", json.dumps(_coco(self.shards, self.stems)).encode()
            )
        return sum(sample.count for sample in self.shards)


def _stems(samples: Sequence[tuple[str, str]]) -> list[str]:
    """Each photo's own stem. Photos of a split that share one get their path, and then a number."""
    stems = [Path(name).stem for _, name in samples]
    for longer in ([name.rpartition(".")[0].replace("/", "_") for _, name in samples], None):
        taken = Counter((split, stem.casefold()) for (split, _), stem in zip(samples, stems, strict=True))
        for at, (split, _) in enumerate(samples):
            if taken[split, stems[at].casefold()] > 1:
                stems[at] = longer[at] if longer else f"{stems[at]}~{at}"
    return stems


def _write_photos(samples: list[Sample], stems: list[str], layout: str, out: Path, head_sizes: bool) -> int:
    for stem in stems:
        sample = samples.pop(0)  # So that its arrays are freed.
        for name, content in _files(sample, stem, layout, head_sizes):
            write_atomically(output_path(out, f"{sample.split}/{name}"), content, durable=False)
    return len(stems)


def _files(sample: Sample, stem: str, layout: str, head_sizes: bool) -> Iterator[tuple[str, bytes]]:
    yield (
        f"images/{stem}.jpg" if layout == "csrnet" else f"{stem}.jpg",
        open_photo(sample.image_bytes, sample.name).plain_jpeg(),
    )
    if layout == "csrnet":
        file = memory_file()
        write_maps(file, "density", density_map(sample.points_xy, sample.sigmas_px, sample.shape_hw))
        yield f"ground_truth/{stem}.h5", close_to_bytes(file)
    elif layout != "coco":
        table, buffer = sample.points_xy, io.BytesIO()
        if layout == "bayesian":
            table = np.column_stack(
                [table, sample.head_sizes if head_sizes else mean_neighbour_distance(table)]
            )
        np.save(buffer, table.astype(np.float32))
        yield f"{stem}.npy", buffer.getvalue()


def _coco(samples: Sequence[Sample], stems: Sequence[str]) -> Json:
    """Boxes are centred on their heads, so those at a border reach past it."""
    images, annotations = [], list[Json]()
    for number, (sample, stem) in enumerate(zip(samples, stems, strict=True), 1):
        height, width = sample.shape_hw
        name = f"{sample.split}/{stem}.jpg"
        images.append(
            {"id": number, "file_name": name, "width": width, "height": height, "split": sample.split}
        )
        sizes = sample.head_sizes.astype(float)[:, None]
        for left, top, size in np.hstack([sample.points_xy - sizes / 2, sizes]).round(3).tolist():
            box = {"bbox": [left, top, size, size], "area": round(size**2, 3), "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": 1, **box})
    categories = [{"id": 1, "name": "head"}]
    return {
        "info": {},
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": categories,
    }
