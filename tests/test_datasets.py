"""`CropDataset` and `MultiViewDataset`, as other people's training code uses them."""

import pickle
import shutil

import numpy as np
import pytest
from scene_support import build_scene
from test_training_support import build_set, tiny_model, torch, train  # noqa: F401
from torch.utils.data import DataLoader

from gtbuild import GtbuildError, open_shards
from gtbuild.multiview.geometry import DUMMY, normalise, to_pixels, transfer
from gtbuild_models.counter import Counter
from gtbuild_models.data import CropDataset, MultiViewDataset, collate


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """One photo is empty, all are smaller than some crops, and a training photo is a test photo's copy."""
    folder = tmp_path_factory.mktemp("photos")
    return build_set(folder, shape_hw=(75, 101), train=[0, 5, 10, 20, 30, 40], test=[7, 20])


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return build_scene(tmp_path_factory.mktemp("scene"))


@pytest.mark.parametrize("crop_px, stride", [(32, 8), (50, 4), (128, 1)])
@pytest.mark.parametrize("loader_options", [{}, {"collate_fn": collate}])
def test_every_count_is_exact(shards, crop_px, stride, loader_options):
    crops = CropDataset(shards, "train", crop_px, stride, crops_per_photo=6)
    cells = -(-crop_px // stride)
    for batch in DataLoader(crops, batch_size=4, shuffle=True, **loader_options):
        assert batch["image"].shape == (4, 3, crop_px, crop_px)
        assert batch["bands"].shape == (4, 4, cells, cells)
        heads = [len(points) for points in batch["points_xy"]]
        assert heads == [len(sizes) for sizes in batch["head_sizes"]] == batch["count"].tolist()
        assert batch["density"].sum(dim=(1, 2, 3)).tolist() == pytest.approx(heads, abs=1e-4)
        torch.testing.assert_close(batch["bands"].sum(dim=1, keepdim=True), batch["density"])


def test_points_stay_on_their_pixels(shards):
    crops = CropDataset(shards, "train", 48, crops_per_photo=10, normalise=False)
    photos = {sample.name: sample for sample in crops.samples}
    errors = []
    for crop in crops:
        photo = photos[crop["name"]]
        colours = np.array([photo.image[int(y), int(x)] for x, y in photo.points_xy], float)
        for x, y in crop["points_xy"].clamp(max=47).int():
            errors.append(np.abs(colours - crop["image"][:, y, x].numpy()).max(axis=1).min())
    assert len(errors) > 100 and np.median(errors) < 12


def test_a_batch_keeps_each_image_with_its_sample(shards):
    samples = CropDataset(shards, "train", 32).__getitems__([0, 1, 2])
    samples[1]["image"] = -samples[1]["image"]
    for order in (samples, samples[::-1], samples[:1], [samples[0]] * 3):
        assert torch.equal(collate(order)["image"], torch.stack([sample["image"] for sample in order]))


def test_the_splits_are_the_trainers(shards, tmp_path):
    train(shards, tmp_path / "run", steps=1)
    learned = Counter.load(tmp_path / "run").header["samples"]
    for split in ("train", "val"):
        crops = CropDataset(open_shards(shards, "train"), split)
        assert [crop["name"] for crop in crops] == list(learned[split])
    assert "Train/img_0004.jpg" not in learned["train"] | learned["val"]
    assert len(CropDataset(shards, "train", val_share=0, official_split=True)) == 6
    with pytest.raises(GtbuildError, match=r"no val split of its own.*CropDataset"):
        open_shards(shards, "val")


TWO_WORKERS = {"num_workers": 2, "multiprocessing_context": "fork"}  # Forked ones start at once.


@pytest.mark.parametrize("options", [{}, TWO_WORKERS, TWO_WORKERS | {"persistent_workers": True}])
def test_crops_are_new_in_each_epoch_and_worker_and_follow_the_seed(shards, options):
    crops = CropDataset(shards, "train", 32)

    def two_epochs():
        torch.manual_seed(1)
        loader = DataLoader(crops, sampler=[3] * 4, **options)
        return [batch["image"].numpy().tobytes() for _ in range(2) for batch in loader]

    first = two_epochs()
    assert len(set(first)) == 8 and two_epochs() == first


def test_whole_photos_and_validation_crops_never_change(shards):
    photo = open_shards(shards, "test")[0]
    whole = CropDataset(shards, "test", None, 4)[0]
    expected = (photo.image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    assert whole["image"].shape == (3, 76, 104) and whole["labelled_count"] == 7
    np.testing.assert_allclose(whole["image"][:, :75, :101].permute(1, 2, 0), expected, atol=1e-5)
    np.testing.assert_allclose(whole["bands"], photo.bands, atol=1e-5)
    kept = CropDataset(shards, "val", 32)
    for other in (kept, CropDataset(shards, "val", 32, cache_gb=0), pickle.loads(pickle.dumps(kept))):
        assert torch.equal(other[0]["image"], kept[-1]["image"])


def test_new_loader_processes_share_the_decoded_photos(shards, tmp_path):
    crops = CropDataset(shutil.copytree(shards, tmp_path / "copy"), "val", 32)
    expected = crops[0]["image"]
    for shard in (tmp_path / "copy").rglob("*.h5"):  # So that a process cannot decode them again.
        shard.unlink()
    batch = next(iter(DataLoader(crops, num_workers=1, multiprocessing_context="spawn")))
    assert torch.equal(batch["image"][0], expected)


def test_folds(tmp_path):
    shards = build_set(tmp_path, dataset="ucfcc50", train=range(1, 11))
    assert [crop["name"] for crop in CropDataset(shards, "test", fold=3)] == ["4.jpg", "9.jpg"]
    with pytest.raises(GtbuildError, match="give fold=0"):
        CropDataset(shards, "test")
    with pytest.raises(GtbuildError, match="has no fold 5"):
        CropDataset(shards, "train", fold=5)


def test_mistakes_are_named(shards, scene):
    for make, message in [
        (lambda: CropDataset(scene, "train"), "Use MultiViewDataset"),
        (lambda: MultiViewDataset(shards, "train"), "Use CropDataset"),
        (lambda: CropDataset(shards, "valid"), "unknown split"),
        (lambda: CropDataset(shards, "train", crop_px=0), "crop_px must be"),
        (lambda: CropDataset(shards, "val", val_share=0), "has no val photos"),
        (lambda: collate([CropDataset(shards, "val", side)[0] for side in (8, 16)]), "batch_size=1"),
    ]:
        with pytest.raises(GtbuildError, match=message):
            make()


def test_whole_frames_are_those_of_the_shards(scene):
    assert [len(MultiViewDataset(scene, split)) for split in ("train", "val", "test")] == [5, 1, 2]
    frame = open_shards(scene, "test")[0]
    batch = next(iter(DataLoader(MultiViewDataset(scene, "test", stride=4, normalise=False), batch_size=2)))
    assert batch["count"][0] == frame.count and batch["cameras"][0] == ["a", "b", "c"]
    np.testing.assert_array_equal(batch["image"][0, 1].permute(1, 2, 0), frame.views[1].image)
    np.testing.assert_array_equal(batch["person_ids"][0][2], frame.views[2].person_ids)
    np.testing.assert_allclose(batch["density"][0, :, 0], [view.density for view in frame.views], atol=1e-5)
    np.testing.assert_allclose(batch["homographies"][0], frame.homographies, atol=1e-5)
    np.testing.assert_array_equal(batch["matching"][0], frame.matching)


def test_homographies_carry_people_between_crops(scene):
    torch.manual_seed(0)
    frames = MultiViewDataset(scene, "train", crop_px=48, views=2)
    errors_px = []
    for sample in (frames[draw % 5] for draw in range(30)):
        ids = [own.numpy() for own in sample["person_ids"]]
        assert sample["count"] == len(np.union1d(*ids))
        counts = (sample["density"] * sample["roi"]).sum(dim=(1, 2, 3))
        assert counts.tolist() == pytest.approx(list(map(len, ids)), abs=1e-4)
        H_0_to_1 = sample["homographies"][0, 1].numpy()
        assert sample["fitted"][0, 1] != np.array_equal(H_0_to_1, DUMMY) and abs(H_0_to_1[2, 2]) == 1
        _, first, second = np.intersect1d(*ids, return_indices=True)
        landed = transfer(normalise(sample["points_xy"][0].numpy()[first], (48, 48)), H_0_to_1)
        errors_px += np.hypot(
            *(to_pixels(landed, (48, 48)) - sample["points_xy"][1].numpy()[second]).T
        ).tolist()
    assert len(errors_px) > 20 and np.median(errors_px) < 2
