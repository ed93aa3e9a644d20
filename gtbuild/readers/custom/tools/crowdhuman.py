"""CrowdHuman's `.odgt`: a line of JSON for each photo. Each person has a box for the head."""

import json
from typing import Any

from gtbuild.readers.custom.marks import IGNORE, NOT_A_HEAD, Classed, LabelFile, box, head_part, marks


def read_crowdhuman(text: str) -> LabelFile:
    """The head boxes of every listed photo, in pixels."""
    entries = [json.loads(line) for line in text.splitlines() if line.strip()]
    return LabelFile("crowdhuman", [marks(entry["ID"], map(_head, entry["gtboxes"])) for entry in entries])


def _head(person: Any) -> Classed:
    flagged = any(person.get(part, {}).get("ignore") for part in ("extra", "head_attr"))
    if flagged or person["tag"] == "mask":  # A crowd, a reflection or a statue.
        return IGNORE, NOT_A_HEAD
    return person["tag"], head_part(box(*person["hbox"]))
