"""Backbones from timm, and their pretrained weights."""

import os
import pickle

import huggingface_hub
import pytest
from safetensors.torch import save_file
from test_training_support import torch

from gtbuild.errors import GtbuildError
from gtbuild_models.backbone import RESNET18, VGG16, Backbone
from gtbuild_models.engine.weights import fetch_weights
from gtbuild_models.networks import create_network

timm = pytest.importorskip("timm")


def trained_looking(name, **options):
    """A whole timm model, whose norms are not the identity."""
    torch.manual_seed(0)
    model = timm.create_model(name, **options).eval()
    for key, values in model.state_dict().items():
        if values.ndim == 1 and key.endswith(("weight", "running_var", "running_mean", "gamma")):
            values.uniform_(0.5, 1.0)
    return model


@pytest.mark.parametrize(
    ("name", "strides", "indices"),
    [
        ("resnet10t", (4, 8), [1, 2]),
        ("convnext_atto", (4, 16), [0, 2]),
        ("mobilenetv3_small_050", (8, 16), [2, 3]),
    ],
)
def test_a_backbone_gives_the_maps_of_timms_whole_model(tmp_path, name, strides, indices):
    whole = trained_looking(name)
    save_file(whole.state_dict(), tmp_path / "weights.safetensors")
    backbone = Backbone(name, strides).train()  # Even now, batch norms keep their statistics.
    backbone.load_pretrained(str(tmp_path / "weights.safetensors"))
    images = torch.randn(2, 3, 64, 96)
    expected = whole.forward_intermediates(images, indices=indices, intermediates_only=True)
    levels = backbone(images)
    torch.testing.assert_close(levels, expected, rtol=1e-3, atol=1e-3)
    assert [level.shape[1] for level in levels] == backbone.channels
    sum(level.sum() for level in levels).backward()
    assert [key for key, weights in backbone.named_parameters() if weights.grad is None] == []


@pytest.mark.parametrize("name", ["test_vit", "test_efficientnet", "test_convnext"])
def test_mbttbf_stands_on_any_backbone(name):
    prediction = create_network("mbttbf-scfb", name)(255 * torch.rand(1, 3, 64, 96))
    assert prediction.density.shape == (1, 1, 16, 24) and len(prediction.branches) == 20


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("vgg17", "has no model"),
        ("resnet18.nothing", "cannot be a backbone"),
        ("mixer_s32_224", "one size only"),
    ],
)
def test_what_cannot_be_a_backbone_is_refused(name, cause):
    with pytest.raises(GtbuildError, match=cause):
        Backbone(name, [8])


@pytest.mark.parametrize(
    ("name", "blocks", "frozen"),
    [
        (VGG16, 0, set()),
        (VGG16, 2, {"features_0", "features_2", "features_5", "features_7"}),
        (RESNET18, 1, {"conv1"}),
        (RESNET18, 5, {"conv1", "layer1", "layer2"}),
        ("convnext_atto", 1, {"stem_0", "stem_1", "stages_0"}),
    ],
)
def test_frozen_blocks(name, blocks, frozen):
    backbone = Backbone(name, [8])
    backbone.freeze(blocks)
    for key, weights in backbone.timm_model.named_parameters():
        assert weights.requires_grad == (key.split(".")[0] not in frozen), key


@pytest.fixture
def vgg_weights():
    """A first block, a later layer and a classifier, named as in torchvision."""
    shapes = {
        "0.weight": (64, 3, 3, 3),
        "0.bias": (64,),
        "2.weight": (64, 64, 3, 3),
        "2.bias": (64,),
        "28.bias": (512,),
    }
    weights = {f"features.{key}": torch.rand(shape) for key, shape in shapes.items()}
    return weights | {"classifier.0.bias": torch.zeros(9)}


@pytest.mark.parametrize(("file", "save"), [("vgg.safetensors", save_file), ("vgg.pth", torch.save)])
def test_weights_come_from_a_file_with_torchvisions_keys(tmp_path, vgg_weights, file, save):
    save(vgg_weights, tmp_path / file)
    backbone = Backbone(VGG16, [1])
    backbone.load_pretrained(str(tmp_path / file))
    assert torch.equal(backbone.timm_model.features_2.weight, vgg_weights["features.2.weight"])


def test_weights_that_do_not_all_fit_are_refused_by_name(tmp_path, vgg_weights):
    vgg_weights["extra.bias"] = vgg_weights.pop("features.2.bias")
    vgg_weights["features.0.bias"] = torch.zeros(3)
    save_file(vgg_weights, tmp_path / "vgg.safetensors")
    backbone = Backbone(VGG16, [1])
    with pytest.raises(
        GtbuildError, match=r"features_2.bias; unexpected: extra.bias; wrong shape: features_0.b"
    ):
        backbone.load_pretrained(str(tmp_path / "vgg.safetensors"))
    assert not torch.equal(backbone.timm_model.features_0.weight, vgg_weights["features.0.weight"])


def test_pickled_code_in_weights_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "vgg.pth").write_bytes(pickle.dumps(MakesFolder(), protocol=2))
    with pytest.raises(GtbuildError, match=r"vgg.pth: .*never run"):
        fetch_weights(str(tmp_path / "vgg.pth"))
    assert not (tmp_path / "ran").exists()


def test_a_failed_download_is_an_error(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(GtbuildError, match=r"downloading the backbone weights failed.*--backbone-weights"):
        fetch_weights("timm/vgg16.tv_in1k")


def test_real_pretrained_weights_load():
    network = create_network("resnet18")
    try:
        network.start_from("auto", frozen_blocks=1, has_weights=False)
    except GtbuildError as error:
        if "downloading" not in str(error):
            raise
        pytest.skip("the hub cannot be reached")
    theirs = timm.create_model(RESNET18, pretrained=True, features_only=True, out_indices=[2]).eval()
    images = 255 * torch.rand(1, 3, 64, 64)
    expected = theirs((images - network.mean) / network.std)
    torch.testing.assert_close(network.backbone_levels(images), expected, rtol=1e-3, atol=1e-3)
