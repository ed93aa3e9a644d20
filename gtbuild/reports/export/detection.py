"""Layouts with a box or an outline for each head: COCO, YOLO and instance maps."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.manifest import SPLITS
from gtbuild.npy import npy_bytes
from gtbuild.reports.export.layout import ExportedPhoto, PhotoLayout
from gtbuild.scale import MRF_METHODS, estimate_head_boxes, outline_heads, segment_heads
from gtbuild.shards.samples import Sample
from gtbuild.shards.schema import Json

_MOST_HEADS_IN_A_PNG = 2**16 - 1
_DECIMALS = 3


class CocoLayout(PhotoLayout):
    """Shards of an MRF give fitted boxes with masks. Others give squares, which may reach past a border."""

    file_patterns = ("{split}/{stem}.jpg",)
    val_share = 0
    needs_annotations = True

    def annotations(self, photo: ExportedPhoto) -> list[Json]:
        sample = photo.sample
        if self.scale_method not in MRF_METHODS:
            sizes = sample.head_sizes.astype(float)[:, None]
            squares = np.hstack([sample.points_xy - sizes / 2, sizes, sizes]).round(_DECIMALS).tolist()
            return [{"bbox": box, "area": round(box[2] ** 2, _DECIMALS)} for box in squares]

        corners, instance_map = outline_heads(sample.image, sample.points_xy, self.scale_method)
        boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(_DECIMALS).tolist()
        return [
            {"bbox": box, "area": sum(runs[1::2]), "segmentation": {"size": sample.shape_hw, "counts": runs}}
            for box, runs in zip(boxes, run_lengths(instance_map, sample.count), strict=True)
        ]

    def lists(
        self, photos: Sequence[ExportedPhoto], annotations: dict[str, Any]
    ) -> Iterator[tuple[str, bytes]]:
        chosen = [photo for photo in photos if photo.split in self.options.splits]
        yield "annotations.json", _coco_file(chosen, annotations)
        for split in self.options.splits:
            members = [photo for photo in chosen if photo.split == split]
            if members:
                yield f"annotations_{split}.json", _coco_file(members, annotations)


class YoloLayout(PhotoLayout):
    """Ultralytics: a line of class, centre and size for each head, in fractions of the photo."""

    file_patterns = ("images/{split}/{stem}.jpg", "labels/{split}/{stem}.txt")

    def labels(self, photo: ExportedPhoto) -> list[bytes]:
        corners = self._corners(photo.sample).reshape(-1, 2, 2)  # (N, corner, x or y)
        fractions = np.clip(corners / photo.shape_hw[::-1], 0, 1)
        rows = np.hstack([fractions.mean(axis=1), fractions[:, 1] - fractions[:, 0]])
        return ["".join(f"0 {x:.7f} {y:.7f} {w:.7f} {h:.7f}\n" for x, y, w, h in rows.tolist()).encode()]

    def _corners(self, sample: Sample) -> np.ndarray:
        if self.scale_method in MRF_METHODS:
            return estimate_head_boxes(sample.image, sample.points_xy, self.scale_method)
        half_sizes = sample.head_sizes.astype(float)[:, None] / 2
        return np.hstack([sample.points_xy - half_sizes, sample.points_xy + half_sizes])

    def lists(
        self, photos: Sequence[ExportedPhoto], annotations: dict[str, Any]
    ) -> Iterator[tuple[str, bytes]]:
        # Without a `path`, Ultralytics looks beside this file, so the folder can be moved.
        present = {photo.split for photo in photos}
        lines = [f"{split}: images/{split}\n" for split in SPLITS if split in present]
        yield "data.yaml", "".join([*lines, "names:\n  0: head\n"]).encode()


class MasksLayout(PhotoLayout):
    """A 16-bit PNG in which 0 is background, and k is the head in row k - 1 of the points."""

    file_patterns = ("{split}/images/{stem}.jpg", "{split}/masks/{stem}.png", "{split}/points/{stem}.npy")
    val_share = 0

    def labels(self, photo: ExportedPhoto) -> list[bytes]:
        sample = photo.sample
        if sample.count > _MOST_HEADS_IN_A_PNG:
            raise GtbuildError(
                f"{sample.name}: {sample.count:,} heads are over the limit of {_MOST_HEADS_IN_A_PNG:,} "
                "for a 16-bit mask; use --format coco"
            )
        method = self.scale_method if self.scale_method in MRF_METHODS else "mrf"
        instance_map = segment_heads(sample.image, sample.points_xy, method)
        _ok, png = cv2.imencode(".png", (instance_map + 1).astype(np.uint16))
        return [png.tobytes(), npy_bytes(sample.points_xy)]


def run_lengths(instance_map: np.ndarray, heads: int) -> list[list[int]]:
    """COCO's run-length code of each head in an (H, W) map of rows or -1.

    Down one column after the other, it counts the pixels outside the head, then inside, then outside again.
    """
    pixels = instance_map.ravel(order="F")
    changes = np.flatnonzero(pixels[1:] != pixels[:-1]) + 1
    starts = np.concatenate([[0], changes])
    ends = np.concatenate([changes, [len(pixels)]])

    by_head = np.argsort(pixels[starts], kind="stable")
    first_runs = np.searchsorted(pixels[starts[by_head]], np.arange(heads))
    _background, *spans_of_heads = np.split(np.column_stack([starts, ends])[by_head], first_runs)
    return [np.diff(spans.ravel(), prepend=0, append=len(pixels)).tolist() for spans in spans_of_heads]


def _coco_file(photos: Sequence[ExportedPhoto], annotations: dict[str, list[Json]]) -> bytes:
    images = []
    heads: list[Json] = []
    for image_id, photo in enumerate(photos, 1):
        height, width = photo.shape_hw
        name = photo.file_names[0]
        images.append(
            {"id": image_id, "file_name": name, "width": width, "height": height, "split": photo.split}
        )
        for head in annotations[name]:
            heads.append({"id": len(heads) + 1, "image_id": image_id, "category_id": 1, **head, "iscrowd": 0})
    document = {
        "info": {},
        "licenses": [],
        "images": images,
        "annotations": heads,
        "categories": [{"id": 1, "name": "head"}],
    }
    return json.dumps(document, separators=(",", ":")).encode()
