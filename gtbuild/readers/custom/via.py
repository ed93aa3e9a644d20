"""The VGG Image Annotator, versions 1 and 2: annotations or a project as JSON, or its CSV."""

import csv
import json
from collections import defaultdict
from typing import Any

from gtbuild.readers.custom.classes import holds_classes
from gtbuild.readers.custom.marks import NOT_A_HEAD, LabelFile, Mark, bounds, box, ellipse, marks, point

_CLASS_ATTRIBUTES = ("class", "label", "category", "type", "object", "name")
CSV_SHAPE_COLUMN = "region_shape_attributes"


def is_via(content: Any) -> bool:
    first = next(iter(content.values()), None) if isinstance(content, dict) else None
    return first is not None and (
        "_via_img_metadata" in content or (isinstance(first, dict) and "regions" in first)
    )


def read_via(content: Any) -> LabelFile:
    entries = content.get("_via_img_metadata", content).values()
    key, photos = _class_attribute([region for entry in entries for region in _regions(entry)]), []
    for entry in entries:
        classed = [(_class(region, key), _mark(region["shape_attributes"])) for region in _regions(entry)]
        photos.append(marks(entry["filename"], classed, may_be_unlabelled=True))
    return LabelFile("via", photos)


def read_via_csv(text: str) -> LabelFile:
    entries: dict[str, Any] = {}
    for cells in csv.DictReader(text.lstrip("#").splitlines()):
        entry = entries.setdefault(cells["filename"], {"filename": cells["filename"], "regions": []})
        if shape := json.loads(cells[CSV_SHAPE_COLUMN]):
            attributes = json.loads(cells.get("region_attributes") or "{}")
            entry["regions"].append({"shape_attributes": shape, "region_attributes": attributes})
    return read_via(entries)


def _regions(entry: Any) -> list[Any]:
    return list(
        filter(None, entry["regions"].values() if isinstance(entry["regions"], dict) else entry["regions"])
    )


def _class_attribute(regions: list[Any]) -> str | None:
    """Users name their attributes freely."""
    values: dict[str, list[Any]] = defaultdict(list)
    for region in regions:
        for name, value in (region.get("region_attributes") or {}).items():
            values[name] += list(value) if isinstance(value, dict) else [value]
    by_name = (name for known in _CLASS_ATTRIBUTES for name in values if name.strip().lower() == known)
    return next((name for name in values if holds_classes(values[name])), next(by_name, None))


def _class(region: Any, attribute: str | None) -> str:
    value = (region.get("region_attributes") or {}).get(attribute, "")
    return "+".join(sorted(value)) if isinstance(value, dict) else str(value)  # Check boxes give a dict.


def _mark(shape: Any) -> Mark:
    match shape["name"]:
        case "point":
            return point(shape["cx"], shape["cy"])
        case "rect":
            return box(shape["x"], shape["y"], shape["width"], shape["height"])
        case "circle":
            return ellipse(shape["cx"], shape["cy"], shape["r"], shape["r"])
        case "ellipse":
            return ellipse(shape["cx"], shape["cy"], shape["rx"], shape["ry"])
        case "polygon":
            return bounds(list(zip(shape["all_points_x"], shape["all_points_y"], strict=True)))
    return NOT_A_HEAD
