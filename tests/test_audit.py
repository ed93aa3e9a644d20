import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import run, texture, write
from label_formats import as_csv

HOSTILE = [
    '<img src=x onerror="document.title=1">.jpg',
    "<b>&amp;{{7*7}}.jpg",
    "=1+1<script>.jpg",
    "'><i>.jpg",
]


@pytest.fixture(scope="module")
def hostile_audit(tmp_path_factory):
    root = tmp_path_factory.mktemp("audit") / "photos"
    for name in HOSTILE:
        write(root / name, texture())
    write(root / HOSTILE[3], b"not a photo")
    rows = [
        [name, x, 5, split]
        for name, split in zip(HOSTILE, ("train", "test"), strict=False)
        for x in (9, 9, 20, 65, 300)
    ]
    write(root / "labels.csv", as_csv([["image", "x", "y", "split"], *rows, [HOSTILE[3], 3, 4, "train"]]))
    run("audit", "--dataset", "custom", "--root", root, "--out", root.parent, "--workers", 1)
    return root.parent / "audit-photos.html"


def test_the_audit_finds_what_was_planted(hostile_audit):
    found = json.loads(hostile_audit.with_suffix(".json").read_text())
    assert (found["outside_points"]["moved"], found["outside_points"]["dropped"]) == (2, 2)
    assert found["duplicate_points"]["total"] == 2 and sum(found["head_sizes"]["histogram"]) == 8
    assert [[photo["name"] for photo in group] for group in found["copies_across_splits"]] == [HOSTILE[:2]]
    assert list(found["skipped"].values()) == [[HOSTILE[2]]] and list(found["unreadable"]) == [HOSTILE[3]]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_hostile_names_stay_text_in_a_browser(hostile_audit, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-sync --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path}",
        "--dump-dom",
        hostile_audit.as_uri(),
    ]
    tags = []
    text = []
    page = HTMLParser()
    page.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    page.handle_data = text.append
    page.feed(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout)
    assert all(name in "".join(text) for name in HOSTILE) and "Audit of custom" in text
    assert not {"script", "i"} & {tag for tag, _ in tags}
    assert [attributes["src"][:11] for tag, attributes in tags if tag == "img"] == ["data:image/"] * 5


def test_the_audit_of_views_names_a_swapped_id(tmp_path):
    rows = [["frame", "view", "person", "x", "y"]]
    for person, (x, y) in enumerate(np.random.default_rng(0).uniform(0, 300, (40, 2))):
        rows += [[1, "a", person, x, y], [1, "b", person, x + (300 if person == 7 else 20), y]]
    write(tmp_path / "own/labels.csv", as_csv(rows))
    options = "--views", "--labels-only", "--photo-size", "640,360", "--out", tmp_path
    run("audit", "--dataset", "custom", "--root", tmp_path / "own", *options)
    (suspect,) = json.loads((tmp_path / "audit-own.json").read_text())["suspect_ids"]
    assert suspect["person"] == 7 and "person 7 in a and b" in (tmp_path / "audit-own.html").read_text()
