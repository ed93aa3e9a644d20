"""Only gtbuild's own files are replaced, and only a file's own faults are blamed on it."""

import errno
import json

import cv2
import h5py
import pytest
from helpers import write

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import LEDGER_NAME, OutputFolder
from gtbuild.readers.single_view.matlab_file import load_variables


def test_our_own_file_is_replaced_until_someone_edits_it(tmp_path):
    OutputFolder(tmp_path).write("a/counts.csv", b"first")
    path = OutputFolder(tmp_path).write("a/counts.csv", b"second")
    assert path.read_bytes() == b"second"

    path.write_bytes(b"second, with my notes")
    with pytest.raises(GtbuildError, match=r"a/counts\.csv, which gtbuild did not write"):
        OutputFolder(tmp_path, recognise=lambda path: True).write("a/counts.csv", b"third")
    assert path.read_bytes() == b"second, with my notes"


def test_an_unlisted_file_is_replaced_only_if_it_is_recognised(tmp_path):
    write(tmp_path / "mine", "mine")
    write(tmp_path / "old", "by an earlier version")
    out = OutputFolder(tmp_path, recognise=lambda path: b"earlier" in path.read_bytes())
    assert out.write("old", b"new").read_bytes() == b"new"
    with pytest.raises(GtbuildError, match="mine"):
        out.check(["old", "mine", "absent"])


@pytest.mark.parametrize("given", ["out/photos/1.jpg", "out/photos", "link/photos/1.jpg"])
def test_an_input_is_never_replaced_even_if_we_wrote_it(tmp_path, given):
    OutputFolder(tmp_path / "out").write("photos/1.jpg", b"photo")
    (tmp_path / "link").symlink_to(tmp_path / "out")
    out = OutputFolder(tmp_path / "out", inputs=[tmp_path / given])
    with pytest.raises(GtbuildError, match="would replace the input"):
        out.write("photos/1.jpg", b"other")
    assert out.own_files() == []


def test_a_ledger_that_was_cut_short_still_serves(tmp_path):
    OutputFolder(tmp_path).write("one", b"1")
    with open(tmp_path / LEDGER_NAME, "a") as ledger:
        ledger.write('\n["tw')
    OutputFolder(tmp_path).write("two", b"2")
    assert OutputFolder(tmp_path).own_files() == ["one", "two"]


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        NameError("misspelt"),
        ImportError("no parser"),
        AssertionError(),
        AttributeError("misspelt"),
        RuntimeError("a bug"),
        ZeroDivisionError(),
        OSError(errno.EMFILE, "Too many open files"),
        cv2.error("(-4:Insufficient memory) Failed to allocate 8 bytes"),
    ],
    ids=repr,
)
def test_bugs_and_the_machines_limits_are_not_blamed_on_the_file(error):
    with pytest.raises(type(error)) as raised, blaming("labels.json", "labels"):
        raise error
    assert raised.value is error


@pytest.mark.parametrize("text", ["{", "{}", "[]", '{"heads": 3}', '{"heads": null}'])
def test_a_wrong_structure_is_blamed_on_the_file(text):
    with pytest.raises(GtbuildError, match=r"^labels\.json: .*fix or replace"), blaming("labels.json", "x"):
        json.loads(text)["heads"].items()


def test_a_file_that_cannot_be_opened_is_not_called_damaged(tmp_path):
    with pytest.raises(GtbuildError, match="cannot be opened"), blaming(tmp_path / "gone", "labels"):
        (tmp_path / "gone").read_bytes()


def test_a_matlab_header_that_asks_for_too_much_memory_is_the_files_fault(tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("Object visitation failed (memory allocation failed for on disk image buffer)")

    path = tmp_path / "a.mat"
    h5py.File(path, "w", userblock_size=512).close()
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    monkeypatch.setattr(h5py.File, "visititems", fail)
    with pytest.raises(GtbuildError, match=r"a\.mat: is a damaged MATLAB"), blaming(path, "labels"):
        load_variables(str(path))
