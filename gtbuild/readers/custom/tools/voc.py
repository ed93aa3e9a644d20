"""Pascal VOC: an XML file for each photo."""

from xml.etree.ElementTree import Element

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import (
    Classed,
    LabelFile,
    Mark,
    class_or_ignore,
    corner_box,
    folded,
    head_part,
    marks,
    point,
    stated_size,
)


def read_voc(root: Element) -> LabelFile:
    """One photo's marks, in pixels. An object with a `head` part gives that part."""
    classed = map(_classed, root.iter("object"))
    size_wh = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    return LabelFile("voc", [marks(root.findtext("filename"), classed, size_wh=size_wh)], one_photo=True)


def _classed(thing: Element) -> Classed:
    flags = {child.tag: child.text for child in thing}
    for attribute in thing.findall("attributes/attribute"):  # Where CVAT puts its flags.
        flags[attribute.findtext("name", "")] = attribute.findtext("value")
    name = class_or_ignore(thing.findtext("name", ""), flags)
    for part in thing.findall("part"):
        if folded(part.findtext("name", "")) == "head":
            return name, head_part(_mark(part))
    return name, _mark(thing)


def _mark(thing: Element) -> Mark:
    bounds = thing.find("bndbox")
    if bounds is not None:
        return corner_box(*(bounds.findtext(edge) for edge in ("xmin", "ymin", "xmax", "ymax")))
    if thing.find("point") is not None:
        return point(thing.findtext("point/x"), thing.findtext("point/y"))
    raise GtbuildError("has an <object> with neither <bndbox> nor <point>; fix or remove it")
