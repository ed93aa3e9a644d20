"""Crops, and the choice of training and validation photos."""

from dataclasses import replace
from itertools import islice

import cv2
import helpers
import numpy as np
import pytest
from PIL import Image
from test_training_support import Tiny, build_set, build_shards, torch

from gtbuild import density_map, open_shards
from gtbuild.errors import GtbuildError
from gtbuild.shards.samples import Sample
from gtbuild_models.data.splits import choose_split
from gtbuild_models.engine.processes import Processes
from gtbuild_models.single_view.batches import CropBatches, PhotoSampler
from gtbuild_models.single_view.recipe import SingleViewRecipe
from gtbuild_models.single_view.train import CountingTask

RECIPE = SingleViewRecipe(crop_px=64, batch_size=4, large_crop_share=0)


def rounds_of(folder, recipe=RECIPE, stride=4):
    shards = open_shards(folder)
    return CropBatches(PhotoSampler(choose_split(shards, 0).train, recipe), recipe, stride)


def images_and_bands(rounds, count):
    batches = [batch for number in range(count) for batch in rounds.make_round(number)]
    return [pair for batch in batches for pair in zip(batch.images.numpy(), batch.bands.numpy(), strict=True)]


def split_of(folder, share=0.5, official=False):
    split = choose_split(open_shards(folder), share, None, official)
    return [[sample.count for sample in subset] for subset in (split.train, split.val, split.left_out)]


@pytest.mark.parametrize("shape_hw", [(150, 200), (50, 58)])
def test_maps_stay_on_their_heads_through_zoom_flip_noise_and_padding(tmp_path, shape_hw):
    photo = np.zeros((*shape_hw, 3), np.uint8)
    photo[18:23, 30:35, 0] = 255
    helpers.write(tmp_path / "data/Train/img_0001.png", Image.fromarray(photo))
    helpers.write(tmp_path / "data/Train/img_0001_ann.mat", {"annPoints": np.array([[32.5, 20.5]])})
    shards = build_shards(tmp_path, "--dataset", "qnrf", "--sigma", 1)
    rounds, seen_x = rounds_of(shards, replace(RECIPE, head_crop_share=1.0), stride=1), []
    for image, bands in images_and_bands(rounds, 3):
        assert bands.sum() == pytest.approx(round(bands.sum()), abs=1e-4)
        red = np.clip(image[..., 0].astype(np.float32) - image[..., 1] - 30, 0, None)
        if red.any() and not (red[[0, -1]].any() or red[:, [0, -1]].any()):
            drawn, mapped = (cv2.moments(each) for each in (red, bands.sum(axis=0)))
            for axis in ("m10", "m01"):
                assert mapped[axis] / mapped["m00"] == pytest.approx(drawn[axis] / drawn["m00"], abs=0.3)
            seen_x.append(mapped["m10"])
    assert min(seen_x) < 28 and max(seen_x) > 36


def test_a_plain_crop_of_a_whole_photo_has_the_stored_maps(tmp_path):
    shards = build_set(tmp_path, shape_hw=(64, 64), train=[30])
    sample = open_shards(shards)[0]
    crops = images_and_bands(rounds_of(shards, replace(RECIPE, max_zoom=1, noise_std=0)), 1)
    flips = [not np.array_equal(image, sample.image) for image, _ in crops]
    assert 0 < sum(flips) < len(flips)
    for flipped, (_, bands) in zip(flips, crops, strict=True):
        np.testing.assert_allclose(bands[..., ::-1] if flipped else bands, sample.bands, atol=1e-4)


def test_batches_depend_on_the_seed_and_step_alone(tmp_path):
    shards = build_set(tmp_path, train=[3, 9])
    rounds = rounds_of(shards)
    start = rounds.steps_per_round - 2
    alone = list(islice(rounds.from_step(0), start, start + 4))
    resumed = list(islice(rounds.from_step(start, workers=2), 4))
    torch.testing.assert_close(alone, resumed, rtol=0, atol=0)
    assert not any(part.is_shared() for part in resumed[0])  # Docker's /dev/shm is too small for a round.
    other_seed = rounds_of(shards, replace(RECIPE, seed=1))
    assert not torch.equal(rounds.make_round(0)[0].images, other_seed.make_round(0)[0].images)


def test_a_batch_carries_the_heads_of_its_maps(tmp_path):
    shards = build_set(tmp_path, shape_hw=(150, 200), train=[30, 90])
    for batch in rounds_of(shards).make_round(0):
        for bands, points_xy, sizes in zip(batch.bands, batch.points_xy, batch.head_sizes, strict=True):
            heads = sizes > 0
            density = density_map(points_xy[heads].numpy(), 0.3 * sizes[heads].numpy(), (64, 64), stride=4)
            np.testing.assert_allclose(bands.sum(dim=0), density, atol=1e-4)


def test_each_process_decodes_and_cuts_only_its_share(tmp_path):
    shards = build_set(tmp_path, train=range(3, 11))
    whole, second = rounds_of(shards), replace(rounds_of(shards), processes=Processes(1, 4))
    for batch, share in zip(whole.make_round(1), second.make_round(1), strict=True):
        assert torch.equal(batch.images[1::4], share.images) and torch.equal(batch.bands[1::4], share.bands)
    assert len(second.photos._cache._kept) <= 2 < len(whole.photos._cache._kept)


@pytest.mark.parametrize(("world_size", "late_crops"), [(1, 2), (2, 1), (4, 1)])
def test_late_batches_hold_fewer_and_larger_crops_but_none_is_empty(tmp_path, world_size, late_crops):
    split = choose_split(open_shards(build_set(tmp_path, train=[3])), 0)
    recipe = replace(RECIPE, steps=6, batch_size=8, large_crop_share=0.5)
    task = CountingTask(Tiny(), split, recipe, None, processes=Processes(world_size - 1, world_size))
    shapes = [(*batch.images.shape[:2], batch.bands.shape[-1]) for batch in islice(task.batches(0), 6)]
    assert shapes == 3 * [(8 // world_size, 64, 16)] + 3 * [(late_crops, 128, 32)]


def test_a_shard_lost_under_a_worker_is_named_without_a_traceback(tmp_path):
    shards = build_set(tmp_path, train=[3])
    rounds = rounds_of(shards)
    next(shards.glob("*.h5")).unlink()
    with pytest.raises(GtbuildError, match=r"^\S+\.h5: is missing"):
        next(rounds.from_step(0, workers=1))


def test_a_copy_of_a_test_photo_is_left_out_unless_the_split_is_official(tmp_path):
    shards = build_set(tmp_path, train=[1, 2, 3], test=[2, 9])
    assert split_of(shards, share=0) == [[1, 3], [], [2]]
    assert split_of(shards, share=0, official=True) == [[1, 2, 3], [], []]


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.9])
def test_copies_never_straddle_training_and_validation(tmp_path, share):
    train, val, _ = split_of(build_set(tmp_path, train=[1, 2, 3, 4, 1, 2, 3, 4]), share)
    assert train and val and not set(train) & set(val) and len(train + val) == 8


def test_an_official_validation_split_is_used(demo_shards):
    split = choose_split(open_shards(demo_shards), 0.5, None, False)
    assert [sample.name for sample in split.val] == [
        sample.name for sample in open_shards(demo_shards, "val")
    ]


def test_choosing_a_split_reads_no_test_label(tmp_path, monkeypatch):
    shards, original = build_set(tmp_path, train=[1, 2, 3], test=[4]), Sample.__getattribute__

    def watched(sample, name):
        assert name not in ("count", "labelled_count", "_record") or original(sample, "split") != "test"
        return original(sample, name)

    monkeypatch.setattr(Sample, "__getattribute__", watched)
    assert split_of(shards, 0.3) == [[1, 3], [2], []]
