"""The networks, their losses and their pretrained weights."""

import numpy as np
import pytest
import test_training_support  # noqa: F401 (skips without torch)
import torch

from gtbuild.density import band_maps
from gtbuild_cli.training import train
from gtbuild_models.density_network import BandPrediction, Prediction
from gtbuild_models.engine.device import pick_device
from gtbuild_models.engine.optimizer import Optimizer
from gtbuild_models.networks import NETWORKS, create_network
from gtbuild_models.networks.mbttbf_blocks import Features, Scfb
from gtbuild_models.single_view.losses import (
    LOSSES,
    crop_weights,
    density_losses,
    in_network_units,
    pyramid_loss,
)
from gtbuild_models.single_view.recipe import SingleViewRecipe
from gtbuild_models.task import StepResult


def small_batch(stride):
    """One 64 x 64 image, with bright heads of all four bands in one corner."""
    points = np.random.default_rng(0).uniform(4, 28, (8, 2))
    heads = band_maps(points, 6.0, np.arange(8) % 4, (64, 64), 1).sum(axis=0)
    images = torch.from_numpy(255 * heads / heads.max()).expand(1, 3, 64, 64)
    return images, torch.from_numpy(band_maps(points, 6.0, np.arange(8) % 4, (64, 64), stride))[None]


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in NETWORKS
        if name not in ("resnet18", "vgg7", "dm-count", "cltr", "sizenet", "sizenet-small")
    ],
)
def test_gradients_reach_every_parameter_and_one_batch_is_learned(name):
    torch.manual_seed(0)
    network, device = create_network(name), pick_device("cpu")
    device.place(network)
    recipe = SingleViewRecipe(steps=60, warmup_steps=3, loss="euclidean")
    images, bands = small_batch(network.stride)

    def step():
        with device.autocast():
            prediction = network(images)
            losses = density_losses(prediction, bands, network.stride, recipe)
        return StepResult(losses, prediction.density, in_network_units(bands, network.stride))

    first = step()
    first.losses["loss"].backward()
    assert [key for key, value in network.named_parameters() if not value.grad.any()] == []

    network.zero_grad()
    # The backbone's maps are computed once, to keep the test short, and scaled as pretrained ones are.
    network.backbone.requires_grad_(False)
    levels = [level / level.std() for level in network.backbone_levels(images)]
    network.backbone_levels = lambda _images: list(levels)
    optimizer = Optimizer(network, recipe, device)
    for number in range(recipe.steps):
        optimizer.step(step().losses["loss"], recipe.lr_factor(number))
    last = step()
    before, after = ((each.output - each.target).square().sum().item() for each in (first, last))
    assert after < 0.05 * before
    assert last.output.sum().item() == pytest.approx(last.target.sum().item(), rel=0.15)


def test_help_names_every_model():
    (option,) = (option for option in train.params if option.name == "model")
    assert set(NETWORKS) <= {option.default, *option.help.replace(",", " ").replace(".", " ").split()}


def test_ten_blocks_supervise_the_bands_that_went_into_each_branch():
    network = create_network("mbttbf-scfb")
    prediction = network(torch.zeros(1, 3, 64, 64))
    assert sum(isinstance(module, Scfb) for module in network.modules()) == 10
    levels = " ".join(
        "".join(str(band + 3) for band in sorted(branch.bands)) for branch in prediction.branches
    )
    assert levels == "3 4 34 5 345 6 34 345 345 3456 6 5 56 4 456 3 56 456 456 3456"
    assert prediction.density.shape == (1, 1, 16, 16)


def test_each_branch_of_a_block_gets_the_other_one_through_its_residual():
    block, (own, other) = Scfb(supervised=True), torch.rand(2, 1, 32, 4, 4)

    def first_branch(second):
        return block(Features(own, frozenset({0})), Features(second, frozenset({1})))[1][0].density

    assert not torch.equal(first_branch(other), first_branch(2 * other))
    torch.nn.init.zeros_(block.residuals[1].weight)
    assert torch.equal(first_branch(other), first_branch(2 * other))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_batch_loses_the_mean_of_its_crops_and_empty_crops_are_finite(loss):
    torch.manual_seed(0)
    final, branch, bands = torch.rand(3, 1, 16, 16), torch.rand(3, 1, 4, 4), torch.rand(3, 4, 16, 16)
    final[0], bands[:2] = 0, 0

    def loss_of(rows):
        prediction = Prediction(final[rows], [BandPrediction(branch[rows], frozenset({1, 2}))], None)
        return density_losses(prediction, bands[rows], 4, SingleViewRecipe(loss=loss))["loss"].item()

    assert np.isfinite(loss_of([0, 1]))
    assert loss_of([0, 1, 2]) == pytest.approx(np.mean([loss_of([row]) for row in range(3)]), rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_true_maps_lose_nothing(loss):
    bands = small_batch(4)[1]
    coarse = small_batch(16)[1][:, 2:].sum(dim=1, keepdim=True)  # Heads per 16 x 16 pixels: the unit.
    prediction = Prediction(
        16 * bands.sum(dim=1, keepdim=True), [BandPrediction(coarse, frozenset({2, 3}))], None
    )
    assert density_losses(prediction, bands, 4, SingleViewRecipe(loss=loss))["loss"] < 1e-4


@pytest.mark.parametrize("sparse_power", [0, 1])
def test_the_poisson_loss_is_least_at_the_mean_count_of_a_doubtful_head(sparse_power):
    bands = torch.zeros(4, 4, 16, 16)
    bands[0, 0] = 1 / 16**2  # One crop in four has a head.

    def best_count(loss):
        recipe = SingleViewRecipe(loss=loss, sparse_power=sparse_power)
        count = torch.tensor(0.5, requires_grad=True)
        for _ in range(100):
            prediction = Prediction((count / 16).expand(4, 1, 16, 16), [], None)
            (gradient,) = torch.autograd.grad(density_losses(prediction, bands, 4, recipe)["loss"], count)
            count.data -= 0.005 * gradient.sign()
        return count.item()

    assert best_count("poisson") == pytest.approx(0.25, abs=0.01)
    assert best_count("pyramid") < 0.2


def test_thin_crops_weigh_more_only_on_request():
    density = torch.tensor([0.03, 0.18, 0.78]).view(3, 1, 1, 1).requires_grad_()
    assert crop_weights(density, 0).flatten().tolist() == [1, 1, 1]
    assert crop_weights(density, 0.5).flatten().tolist() == pytest.approx([2, 1, 0.5])
    assert not crop_weights(density, 0.5).requires_grad


def test_the_pyramid_loss_prefers_a_head_nearby_to_one_far_off():
    maps = torch.zeros(3, 1, 1, 32, 32)
    maps[0, ..., 0, 0] = maps[1, ..., 1, 1] = maps[2, ..., 30, 30] = 16
    assert pyramid_loss(maps[1], maps[0], 4) < pyramid_loss(maps[2], maps[0], 4) / 2
