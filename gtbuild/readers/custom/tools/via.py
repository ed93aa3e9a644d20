"""The VGG Image Annotator (VIA), versions 1 and 2: annotations or a project as JSON, or its CSV."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from gtbuild.readers.custom.classes import holds_classes
from gtbuild.readers.custom.marks import (
    NOT_A_HEAD,
    Classed,
    LabelFile,
    Mark,
    box,
    class_or_ignore,
    ellipse,
    marks,
    point,
    polygon,
)
from gtbuild.readers.custom.tables.header import VIA_SHAPE_COLUMN

_CLASS_ATTRIBUTES = ("class", "label", "category", "type", "object", "name")


def is_via(content: Any) -> bool:
    if not isinstance(content, dict):
        return False
    first = next(iter(content.values()), None)
    return "_via_img_metadata" in content or (isinstance(first, dict) and "regions" in first)


def read_via(content: Any) -> LabelFile:
    """The marks of every listed photo, in pixels."""
    entries = content.get("_via_img_metadata", content).values()
    attribute = _class_attribute([region for entry in entries for region in _regions(entry)])
    photos = []
    for entry in entries:
        classed = [_classed(region, attribute) for region in _regions(entry)]
        photos.append(marks(entry["filename"], classed, may_be_unlabelled=True))
    return LabelFile("via", photos)


def read_via_rows(rows: Iterable[Sequence[str]]) -> LabelFile:
    """VIA's CSV has a row for each region, with JSON in its cells."""
    rows = filter(any, rows)
    header = next(row for row in rows if VIA_SHAPE_COLUMN in map(str.lower, row))
    column_of = {name.lstrip("#").lower(): column for column, name in enumerate(header)}
    data = [row for row in rows if row != header]
    names = [row[column_of["filename"]] for row in data]
    shapes = _parse_all(row[column_of[VIA_SHAPE_COLUMN]] for row in data)
    at = column_of.get("region_attributes", len(header))
    attributes = _parse_all("".join(row[at : at + 1]) or "{}" for row in data)
    entries: dict[str, Any] = {name: {"filename": name, "regions": []} for name in dict.fromkeys(names)}
    for name, shape, own in zip(names, shapes, attributes, strict=True):
        if shape:
            entries[name]["regions"].append({"shape_attributes": shape, "region_attributes": own})
    return read_via(entries)


def _parse_all(cells: Iterable[str]) -> list[Any]:
    """The JSON in each cell. One call for all cells is faster than one for each."""
    return json.loads(f"[{','.join(cells)}]")


def _regions(entry: Any) -> list[Any]:
    regions = entry["regions"]
    if isinstance(regions, dict):  # Version 1 numbers them.
        regions = regions.values()
    return [region for region in regions if region]


def _class_attribute(regions: list[Any]) -> str | None:
    """The attribute that holds the class. Users name their attributes freely."""
    values: dict[str, list[Any]] = defaultdict(list)
    for region in regions:
        for name, value in (region.get("region_attributes") or {}).items():
            values[name] += list(value) if isinstance(value, dict) else [value]
    by_values = [name for name in values if holds_classes(values[name])]
    by_name = [name for known in _CLASS_ATTRIBUTES for name in values if name.strip().lower() == known]
    return next(iter(by_values + by_name), None)


def _classed(region: Any, class_attribute: str | None) -> Classed:
    attributes = region.get("region_attributes") or {}
    name = attributes.get(class_attribute, "")
    if isinstance(name, dict):  # Check boxes.
        name = "+".join(sorted(name))
    return class_or_ignore(name, attributes), _mark(region["shape_attributes"])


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
            return polygon(list(zip(shape["all_points_x"], shape["all_points_y"], strict=True)))
    return NOT_A_HEAD
