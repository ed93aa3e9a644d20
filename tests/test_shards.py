"""Reruns, damage and reading."""

import io
import multiprocessing
import os
import shutil

import h5py
import numpy as np
import pytest
from helpers import refused, run, scale_maps, shard_bytes, shard_times, suggested, texture, write, write_qnrf

from gtbuild import GtbuildError, open_shards
from gtbuild.shards.copies import PhotoIdentity, find_copies
from gtbuild.shards.superblock import lookup3, with_right_checksum
from gtbuild.shards.writer import close_to_bytes, memory_file


@pytest.fixture
def root(tmp_path):
    return write_qnrf(tmp_path / "data", 45)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def changed(before, folder):
    return [name for name, time in shard_times(folder).items() if before.get(name) != time]


def test_workers_and_tasks_give_the_same_bytes(root, tmp_path):
    run(*scale_maps(root, tmp_path / "one", "--scale", "mrf"))
    run(*scale_maps(root, tmp_path / "two", "--scale", "mrf", "--workers", 2))
    for task in (2, 0, 6, 1, 3, 5, 4):
        run(*scale_maps(root, tmp_path / "tasks", "--scale", "mrf", "--task", f"{task}/7"))
    assert len(shard_times(tmp_path / "one")) > 2
    assert shard_bytes(tmp_path / "one") == shard_bytes(tmp_path / "two") == shard_bytes(tmp_path / "tasks")


def test_a_rerun_and_a_copied_data_set_rebuild_nothing(root, out, tmp_path):
    first = run(*scale_maps(root, out))
    before = shard_times(out)
    copy = shutil.copytree(root, tmp_path / "copy", copy_function=shutil.copy)
    assert run(*scale_maps(copy, out)).replace("; nothing was left to do", "") == first
    assert shard_times(out) == before


@pytest.mark.parametrize("name", ["img_0020.jpg", "img_0020_ann.mat"])
def test_a_replaced_file_rebuilds_its_shard_alone(root, out, tmp_path, name):
    run(*scale_maps(root, out))
    before = shard_times(out)
    write(root / "Train" / name, texture(99) if "jpg" in name else {"annPoints": np.full((5, 2), 9.0)})
    output = refused("verify", out)
    assert "1 stale" in output
    run(*suggested(output))
    run(*scale_maps(root, tmp_path / "clean"))
    assert len(changed(before, out)) == 1 and shard_bytes(out) == shard_bytes(tmp_path / "clean")


def test_an_added_photo_leaves_most_shards_alone(tmp_path, out):
    root = write_qnrf(tmp_path / "data", 150)
    (root / "Train/img_0002.jpg").unlink()
    run(*scale_maps(root, out))
    before = shard_times(out)
    write(root / "Train/img_0002.jpg", texture())
    refused("verify", out)
    run(*scale_maps(root, out))
    assert len(changed(before, out)) < len(before) / 2 and len(open_shards(out)) == 150


def test_other_settings_need_overwrite(root, out):
    run(*scale_maps(root, out))
    before = shard_bytes(out)
    assert "stride is 4, not 8" in refused(*scale_maps(root, out, "--stride", 8))
    assert shard_bytes(out) == before
    write(out / "notes.h5", "mine")
    run(*scale_maps(root, out, "--stride", 8, "--overwrite", "--task", "0/2"))
    with pytest.raises(GtbuildError, match="incomplete"):
        open_shards(out)
    run(*scale_maps(root, out, "--stride", 8))
    assert {sample.bands.shape for sample in open_shards(out)} == {(4, 6, 8)}
    assert shard_bytes(out).keys() & before.keys() == {"gtbuild.json"} and (out / "notes.h5").exists()


def test_a_smaller_set_from_elsewhere_replaces_nothing(root, out, tmp_path):
    run(*scale_maps(root, out))
    assert "other photos" in refused(*scale_maps(write_qnrf(tmp_path / "other"), out))


def test_a_truncated_photo_stops_no_other(root, out, monkeypatch):
    path = root / "Train/img_0020.jpg"
    path.write_bytes(path.read_bytes()[:-300])
    output = refused(*scale_maps(root, out))
    assert "44 images" in output and "img_0020.jpg" in output and "truncated" in output
    with pytest.raises(GtbuildError, match="incomplete"):
        open_shards(out)
    monkeypatch.setattr("gtbuild.pipelines.scale_maps.load_photo", None)  # No photo may be worked on again.
    run(*suggested(output))
    shards = open_shards(out)
    assert len(shards) == 44 and shards.excluded == ["Train/img_0020.jpg"]
    assert not list(out.glob("*.partial")) and "sound" in run("verify", out)


def test_exclude_needs_a_real_name(root, out):
    assert "names no sample" in refused(*scale_maps(root, out, "--exclude", "img_9999"))
    assert "44 images" in run(*scale_maps(root, out, "--exclude", "IMG_0007"))


def read_all(folder):
    return [
        (s.name, s.count, s.image.tobytes(), s.points_xy.tobytes(), s.bands.tobytes())
        for s in open_shards(folder)
    ]


@pytest.mark.parametrize("damage", ["missing", "short", "flipped", "swapped"])
def test_damage_is_named_and_mended(root, out, damage):
    run(*scale_maps(root, out))
    good = shard_bytes(out)
    path, other, *_ = sorted(out.glob("*.h5"))
    data = bytearray(path.read_bytes())
    data[data.index(b"JFIF") + 700] ^= 1
    path.unlink()
    if damage != "missing":
        path.write_bytes(
            {"short": good[path.name][:-1], "flipped": data, "swapped": good[other.name]}[damage]
        )
    with pytest.raises(GtbuildError, match=path.name):
        read_all(out)
    output = refused("verify", out)
    assert path.name in output
    path.unlink(missing_ok=True)
    run(*suggested(output))
    assert shard_bytes(out) == good


def test_no_flipped_byte_gives_wrong_data(tmp_path, out):
    run(*scale_maps(write_qnrf(tmp_path / "data", 1), out))
    (path,) = out.glob("*.h5")
    good = path.read_bytes()
    expected = read_all(out)
    noticed = 0
    for position in np.random.default_rng(0).choice(len(good), 150):
        path.unlink()
        path.write_bytes(good[:position] + bytes([good[position] ^ 16]) + good[position + 1 :])
        assert "damaged" in refused("verify", out)
        try:
            assert read_all(out) == expected
        except GtbuildError:
            noticed += 1
    assert noticed > 50


def bands_of(shards, index):
    return shards[index].bands


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_other_processes_read_the_same(demo_shards, start):
    shards = open_shards(demo_shards)
    expected = [sample.bands for sample in shards]
    with multiprocessing.get_context(start).Pool(2) as pool:
        np.testing.assert_array_equal(
            pool.starmap(bands_of, [(shards, i) for i in range(len(shards))]), expected
        )


def test_shards_need_no_locks(root, out):
    fcntl = pytest.importorskip("fcntl")
    run(*scale_maps(root, out))
    # HDF5 would fail to lock this file, as it does on a file system without locks.
    with open(next(out.glob("*.h5")), "rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        before = shard_times(out), os.stat(out).st_mtime_ns
        assert len(read_all(out)) == 45 and before == (shard_times(out), os.stat(out).st_mtime_ns)
        assert "45 images" in run(*scale_maps(root, out, "--overwrite"))


def test_plain_h5py_reads_a_shard(demo_shards):
    sample = open_shards(demo_shards, "test")[0]
    with h5py.File(next(demo_shards.glob("test-*.h5"))) as file:
        assert file.attrs["format_version"] == 1
        np.testing.assert_array_equal(file["0/bands"], sample.bands)
        assert file["0/image"][()].tobytes() == sample.image_bytes


def test_a_newer_format_is_refused(demo_shards, out):
    shutil.copytree(demo_shards, out)
    with h5py.File(next(out.glob("val-*.h5")), "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(GtbuildError, match="upgrade"):
        open_shards(out, "val")[0]


def test_the_sequence(demo_shards):
    shards = open_shards(demo_shards)
    assert [sample.split for sample in shards] == ["train"] * 8 + ["val"] * 2 + ["test"] * 2
    assert shards[-1].name == shards[10:][1].name == open_shards(demo_shards, "test")[1].name
    with pytest.raises(IndexError):
        shards[12]
    with pytest.raises(GtbuildError, match="unknown split"):
        open_shards(demo_shards, "valid")


def test_verify_without_the_photos(root, out):
    run(*scale_maps(root, out))
    shutil.rmtree(root)
    output = run("verify", out)
    assert "Not compared" in output and "45 samples" in output


def test_the_checksum_that_older_hdf5_leaves_stale_is_mended():
    assert lookup3(b"Four score and seven years ago") == 0x17770551  # The answer that its author published.
    file = memory_file()
    file["heads"] = 65
    sound = close_to_bytes(file)
    stale = sound[:44] + bytes(4) + sound[48:]
    with pytest.raises(OSError, match="checksum"):
        h5py.File(io.BytesIO(stale))
    with h5py.File(io.BytesIO(with_right_checksum(stale))) as mended:
        assert mended["heads"][()] == 65


def look_alike(*flipped_bits, sequence=None, file_hash=None):
    bits = np.zeros(256, bool)
    bits[list(flipped_bits)] = True
    return PhotoIdentity(np.packbits(bits).tobytes(), file_hash or str((flipped_bits, sequence)), sequence)


def test_frames_of_one_camera_are_not_copies_but_true_copies_are():
    frames = [look_alike(*range(4 * number, 4 * number + 4), sequence="monday") for number in range(4)]
    assert find_copies(frames) == []
    assert find_copies([frame._replace(sequence=None) for frame in frames]) == [[0, 1, 2, 3]]

    same_file = frames[1]
    encoded_again = look_alike(8, 9, 10)
    another_day = look_alike(40, 41, 42, 43, sequence="tuesday")
    repeated_on_another_day = look_alike(12, 13, 14, sequence="tuesday")
    photos = [*frames, same_file, encoded_again, another_day, repeated_on_another_day]
    assert find_copies(photos) == [[1, 4], [2, 5], [3, 7]]
