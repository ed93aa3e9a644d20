"""The layouts of four counting code bases, each as its own loader expects it."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gtbuild.density import density_map
from gtbuild.npy import npy_bytes
from gtbuild.reports.export.layout import ExportedPhoto, PhotoLayout
from gtbuild.reports.export.names import csrnet_stem, p2pnet_stem, plain_stem
from gtbuild.scale.neighbours import mean_neighbour_distance
from gtbuild.shards.writer import DeflatedMaps, close_to_bytes, memory_file

# P2PNet has these two names in its source. It keeps the checkpoint that does best on the second list.
_P2PNET_TRAINING_LIST = "shanghai_tech_part_a_train.list"
_P2PNET_EVALUATION_LIST = "shanghai_tech_part_a_test.list"


class CsrnetLayout(PhotoLayout):
    """CSRNet-pytorch: full-size density maps, and a JSON list of absolute paths for each split."""

    file_patterns = ("{split}/images/{stem}.jpg", "{split}/ground_truth/{stem}.h5")
    crop_size = 16  # It crops half of each side, and shrinks that by 8.
    replaced_in_paths = ("images", ".jpg")

    def stem(self, stem: str) -> str:
        return csrnet_stem(stem)

    def labels(self, photo: ExportedPhoto) -> list[bytes]:
        density = density_map(photo.points_xy, photo.sample.sigmas_px * photo.zoom, photo.shape_hw)
        file = memory_file()
        DeflatedMaps(density).write(file.id, "density")
        return [close_to_bytes(file)]

    def lists(
        self, photos: Sequence[ExportedPhoto], annotations: dict[str, Any]
    ) -> Iterator[tuple[str, bytes]]:
        for split in self.options.splits:
            names = [photo.file_names[0] for photo in photos if photo.split == split]
            if names:
                paths = [os.path.abspath(self.options.out / name) for name in names]
                yield f"{split}.json", json.dumps(paths, indent=1).encode()


class DmCountLayout(PhotoLayout):
    """DM-Count: an (N, 2) array beside each photo."""

    file_patterns = ("{split}/{stem}.jpg", "{split}/{stem}.npy")
    crop_size = 512
    replaced_in_paths = ("jpg",)

    def stem(self, stem: str) -> str:
        return plain_stem(stem)

    def labels(self, photo: ExportedPhoto) -> list[bytes]:
        return [npy_bytes(photo.points_xy)]


class BayesianLayout(DmCountLayout):
    """Bayesian-Crowd-Counting: a third column says how far each head reaches."""

    trains_on_empty_photos = False

    def labels(self, photo: ExportedPhoto) -> list[bytes]:
        if self.options.head_sizes:
            reach_px = photo.sample.head_sizes * photo.zoom
        else:
            reach_px = mean_neighbour_distance(photo.points_xy)
        return [npy_bytes(np.column_stack([photo.points_xy, reach_px]))]


class P2pnetLayout(PhotoLayout):
    """P2PNet: a line of text for each head, and lists that pair photos with their labels."""

    file_patterns = ("{split}/{stem}.jpg", "{split}/{stem}.txt")
    crop_size = 128
    trains_on_empty_photos = False

    def stem(self, stem: str) -> str:
        return p2pnet_stem(stem)

    def labels(self, photo: ExportedPhoto) -> list[bytes]:
        return ["".join(f"{x:.9g} {y:.9g}\n" for x, y in photo.points_xy.tolist()).encode()]

    def lists(
        self, photos: Sequence[ExportedPhoto], annotations: dict[str, Any]
    ) -> Iterator[tuple[str, bytes]]:
        evaluated = "val" if any(photo.split == "val" for photo in photos) else "test"
        for split in self.options.splits:
            members = [photo for photo in photos if photo.split == split]
            if not members:
                continue
            pairs = "".join(" ".join(photo.file_names) + "\n" for photo in members).encode()
            yield f"{split}.list", pairs
            if split == "train":
                yield _P2PNET_TRAINING_LIST, pairs
            if split == evaluated:
                yield _P2PNET_EVALUATION_LIST, pairs
            if split == "test":  # A data root of its own, for the final score.
                pairs = "".join(f"{photo.stem}.jpg {photo.stem}.txt\n" for photo in members).encode()
                yield f"test/{_P2PNET_EVALUATION_LIST}", pairs
