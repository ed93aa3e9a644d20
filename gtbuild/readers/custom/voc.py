"""Pascal VOC: an XML file for each photo."""

from xml.etree.ElementTree import Element

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import LabelFile, Mark, bounds, marks, point, stated_size


def read_voc(root: Element) -> LabelFile:
    classed = [(thing.findtext("name", ""), _mark(thing)) for thing in root.findall("object")]
    size_wh = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    return LabelFile("voc", [marks(root.findtext("filename"), classed, size_wh=size_wh)], one_photo=True)


def _mark(thing: Element) -> Mark:
    if thing.find("bndbox") is not None:
        return bounds([[thing.findtext(f"bndbox/{axis}{end}") for axis in "xy"] for end in ("min", "max")])
    if thing.find("point") is not None:
        return point(thing.findtext("point/x"), thing.findtext("point/y"))
    raise GtbuildError("has an <object> with neither <bndbox> nor <point>; fix or remove it")
