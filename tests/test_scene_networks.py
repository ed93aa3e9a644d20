"""WSCF-MVCC's parts, against known answers."""

import itertools

import numpy as np
import pytest
from test_training_support import torch

from gtbuild.demo.square import SHAPE_HW, place_cameras, place_heads
from gtbuild.multiview.geometry import DUMMY, normalise, transfer, warp
from gtbuild.points import inside
from gtbuild_models.data.crops import Window
from gtbuild_models.metrics import best_factor
from gtbuild_models.multiview.counter_batches import cut_pictures, nested_windows
from gtbuild_models.multiview.counter_stage import count_loss, ranking_loss
from gtbuild_models.multiview.head_matching import HeadMatching
from gtbuild_models.multiview.homography import EntryRegression, PairTruth, RayRegression
from gtbuild_models.multiview.network import count_within
from gtbuild_models.multiview.projection import project
from gtbuild_models.multiview.view_weights import (
    Fusion,
    ViewMaps,
    field_of_view_weights,
    matching_loss,
    scene_count,
)
from gtbuild_models.networks import cltr, create_network

EYE = np.eye(3)


def pairs(*rows):
    return torch.tensor(np.array(rows), dtype=torch.float32)


def random_maps(views, seed=0):
    torch.manual_seed(seed)
    fine, coarse = (views, 1, 12, 20), (6, 10)
    features = (torch.rand(views, channels, *coarse) + 0.1 for channels in (1, 4, 5))
    return ViewMaps(torch.rand(fine), torch.ones(fine), *features)


def shaken_fusion(certain=False):
    """Weights as training might leave them; `certain` makes every match sure."""
    torch.manual_seed(1)
    fusion = Fusion(4, 5, uses_distance=True, nearness_power=1).requires_grad_(False)
    fusion.confidence[-1].weight.normal_()
    fusion.matching[-1].weight.normal_(std=0 if certain else 2)
    fusion.matching[-1].bias.fill_(30 if certain else 0)
    return fusion


def counted(fusion, maps, homographies):
    return scene_count(fusion(maps, homographies).views, maps.density).item()


def test_two_identical_views_count_once():
    one = random_maps(1)
    two, same = ViewMaps(*(part[[0, 0]] for part in one)), pairs([EYE, EYE], [EYE, EYE])
    assert counted(shaken_fusion(certain=True), two, same) == pytest.approx(
        one.density.sum().item(), rel=1e-5
    )
    assert counted(Fusion(4, 5, True), two, same) == pytest.approx(one.density.sum().item(), rel=0.01)
    assert field_of_view_weights(two.region, same).numpy() == pytest.approx(0.5, abs=1e-5)


def test_views_with_the_dummy_matrix_add_up():
    maps = random_maps(2)
    assert counted(shaken_fusion(), maps, pairs([EYE, DUMMY], [DUMMY, EYE])) == maps.density.sum()


def test_a_shared_half_counts_once_whichever_view_is_more_confident():
    maps, right = random_maps(2), np.array([[1, 0, -1], [0, 1, 0], [0, 0, 1]])
    maps.density[1, ..., :10] = maps.density[0, ..., 10:]
    people = maps.density[0].sum() + maps.density[1, ..., 10:].sum()
    shifted = pairs([EYE, right], [np.linalg.inv(right), EYE])
    weights = shaken_fusion(certain=True)(maps, shifted).views
    assert scene_count(weights, maps.density).item() == pytest.approx(people.item(), rel=1e-5)
    assert weights[0, ..., 10:].std() > 0.02


def test_what_a_view_does_not_count_is_left_to_the_others():
    maps = random_maps(2)
    maps.region[1, ..., 10:] = 0
    weights = shaken_fusion()(maps, pairs([EYE, EYE], [EYE, EYE])).views
    assert weights[0, ..., 13:].min() == 1 and weights[0, ..., :12].max() < 1


def test_the_order_of_the_views_does_not_matter():
    maps, fusion = random_maps(4), shaken_fusion()
    homographies = torch.eye(3) + 0.3 * torch.randn(4, 4, 3, 3)
    counts = [
        counted(fusion, ViewMaps(*(part[order] for part in maps)), homographies[order][:, order])
        for order in map(list, itertools.permutations(range(4)))
    ]
    assert counts == pytest.approx([counts[0]] * 24, rel=1e-6) and counts[0] < 0.9 * maps.density.sum()


def test_an_empty_view_a_lone_view_and_a_singular_matrix_give_no_nan():
    maps, fusion = random_maps(2), shaken_fusion().requires_grad_(True)
    for part in maps:
        part[1] = 0
    weights = fusion(maps, pairs([EYE, EYE], [0 * EYE, EYE]))
    nobody = torch.zeros_like(weights.matching, dtype=torch.bool)
    count = scene_count(weights.views, maps.density)
    (count + matching_loss(weights.matching, nobody, nobody)).backward()
    assert count.item() == pytest.approx(maps.density.sum().item())
    assert all(weights.grad.isfinite().all() for weights in fusion.parameters())
    assert counted(fusion, alone := random_maps(1), pairs([EYE])) == alone.density.sum()


@pytest.mark.parametrize("seed", range(6))
def test_the_projection_is_the_ground_truths_warp(seed):
    random = np.random.default_rng(seed)
    H, picture = (EYE + random.normal(0, 0.5, (3, 3))) * (-1) ** seed, random.random((30, 50), np.float32)
    with torch.autocast("cpu", torch.bfloat16):
        projected = project(torch.from_numpy(picture)[None, None], pairs(H))
    assert projected[0, 0].numpy() == pytest.approx(warp(picture, H), abs=0.03)  # OpenCV rounds to 1/32 cell.


def test_equations_1_and_3():
    errors = torch.tensor([1.0, 3, -2, 4])
    assert count_loss(errors, 1) == (1 + 9 + 4 + 16) / 4 and count_loss(errors, 0) == (1 + 9) / 2
    assert ranking_loss(torch.tensor([[5.0, 3, 1], [1, 2, 4]])) == (0 + (1 + 3 + 2)) / 2
    matching = torch.tensor([0.7, 0.6, 1.2, 0.9]).view(1, 1, 1, 4)
    matched, unmatched = (torch.tensor(row).bool().view(1, 1, 1, 4) for row in ([1, 1, 0, 0], [0, 0, 1, 0]))
    assert matching_loss(matching, matched, matched).item() == pytest.approx(0.5)
    assert matching_loss(matching, matched, matched | unmatched).item() == pytest.approx(1.3)


def test_the_constant_has_the_least_error():
    sums, counts = np.random.default_rng(0).uniform(1, 100, (2, 31))
    errors = [abs(factor * sums - counts).mean() for factor in (best_factor(sums, counts), *(counts / sums))]
    assert errors[0] == pytest.approx(min(errors))


@pytest.mark.parametrize("kind", [EntryRegression, RayRegression])
def test_a_regression_learns_a_rig_with_its_signs_and_dummies(kind):
    torch.manual_seed(0)
    behind = np.array([[0.5, 0.2, 0.1], [0.1, 0.6, -0.3], [0.2, 3.0, -1.0]])
    true = pairs([EYE, behind, DUMMY], [EYE + 0.1 - np.diag([0, 0, 0.1]), EYE, DUMMY], [DUMMY, 9 * EYE, EYE])
    known = torch.ones(3, 3, dtype=torch.bool)
    known[2, 1] = False
    truth = PairTruth(true, (true[..., 0, 2] != -10) & known, known, None)
    network, features = kind(), torch.nn.functional.normalize(torch.randn(3, 64, 8, 14), dim=1)
    true[2, 1] = torch.tensor(DUMMY)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    for step in range(120):
        optimiser.param_groups[0]["lr"] = 1e-3 * (1 - step / 120)
        optimiser.zero_grad()
        sum(network.losses(features, truth).values()).backward()
        optimiser.step()
    with torch.no_grad():
        assert network.homographies(features)[known].numpy() == pytest.approx(true[known].numpy(), abs=0.15)


def described_people(seed, cameras=3, shape=(45, 80)):
    """Features as a perfect network would give them, and where each camera sees each head."""
    random = np.random.default_rng(seed)
    heads, features = place_heads(random, 120), torch.full((cameras, 33, *shape), -9.0)
    looks = torch.nn.functional.normalize(torch.from_numpy(random.normal(size=(120, 32))), dim=1).float()
    pixels = np.stack([camera.project(heads)[0] for camera in place_cameras(random, cameras)])
    for own, points_xy in zip(features, pixels, strict=True):
        for person in np.flatnonzero(inside(points_xy, SHAPE_HW)):
            column, row = (points_xy[person] // 8).astype(int)
            own[0, row, column], own[1:, row, column] = 3 + random.random(), looks[person]
    seen = np.stack([inside(points_xy, SHAPE_HW) for points_xy in pixels])
    return features, np.where(seen[..., None], normalise(pixels, SHAPE_HW), np.nan)


def test_matched_heads_give_the_homography_and_strangers_the_dummy():
    (features, heads), network = described_people(0), HeadMatching()
    features = torch.cat([features, described_people(1)[0][:1], torch.full_like(features[:1], -9.0)])
    found = network.homographies(features)
    for i, j in itertools.permutations(range(3), 2):
        errors_px = np.hypot(*((transfer(heads[i], found[i, j].numpy()) - heads[j]) * (320, 180)).T)
        assert np.nanmedian(errors_px[np.isfinite(heads[i, :, 0])]) < 8
    assert all(np.array_equal(found[i, j], DUMMY) for i in range(5) for j in (3, 4) if i != j)
    order = [3, 2, 0, 4, 1]
    assert torch.equal(network.homographies(features[order]), found[order][:, order])


def test_chance_matches_among_few_heads_make_no_overlap():
    random, features = np.random.default_rng(0), torch.full((4, 33, 45 * 80), -9.0)
    for own in features:
        cells = random.choice(45 * 80, 20, replace=False)
        own[0, cells], own[1:, cells] = 3, torch.eye(32, 20)
    found = HeadMatching().homographies(features.view(4, 33, 45, 80))
    assert (found[~torch.eye(4, dtype=torch.bool)].numpy() == DUMMY).all()


def test_the_matching_losses_are_least_for_the_right_people():
    (features, heads), network = described_people(0), HeadMatching()
    right, wrong = (
        network.losses(features, PairTruth(None, None, None, torch.from_numpy(own).float()))
        for own in (heads, np.stack([np.roll(own, shift, axis=0) for shift, own in enumerate(heads)]))
    )
    assert right["loss_people"] < 1 and wrong["loss_people"] > 5 and right["loss_heads"] < 0.1
    assert sum(
        network.losses(features, PairTruth(None, None, None, torch.zeros(3, 0, 2))).values()
    ).isfinite()


def test_windows_move_pictures_regions_and_points_alike():
    picture, roi = np.zeros((60, 80, 3), np.uint8), np.zeros((60, 80), bool)
    picture[20:24, 30:34], roi[20:24, 30:34] = 255, True
    window = Window((10, 4), (32, 48), (64, 96), flip=True)
    (image, region), centre_xy = (
        cut_pictures(window, picture, roi),
        window.heads(np.array([[32.0, 22.0]]))[1][0],
    )
    mass = image[..., 0].numpy().astype(float)
    assert centre_xy.tolist() == [52, 36]
    assert [np.average(axis + 0.5, weights=mass) for axis in np.indices(mass.shape)] == pytest.approx(
        [36, 52]
    )
    assert region[0].nonzero().tolist() == [[8, 12], [8, 13], [9, 12], [9, 13]]
    for seed in range(20):
        for outer, inner in itertools.pairwise(nested_windows(roi, 64, np.random.default_rng(seed))):
            corners = np.add(inner.corner_xy, [[0], [inner.source_hw[0] - 0.01]])
            assert len(outer.heads(corners)[0]) == 2 and inner.zoom > outer.zoom


@pytest.mark.parametrize("name", ["resnet18", "vgg7", "csrnet", "dm-count", "cltr"])
def test_every_counter_fills_the_region_and_learns(name):
    network, region = create_network(name), torch.ones(1, 1, 15, 22)
    region[..., :5] = 0
    density, features = count_within(network, 255 * torch.rand(1, 3, 64, 96), region)
    assert ((density > 0) == (region > 0)).all() and features.shape[1] == network.head.in_channels
    density.sum().backward()
    assert all(weights.grad is not None for weights in network.parameters())


def test_without_positions_detrs_layer_is_torchs():
    own, theirs = cltr.EncoderLayer(), torch.nn.TransformerEncoderLayer(256, 8, dropout=0, batch_first=True)
    theirs.linear1, theirs.linear2, theirs.self_attn.out_proj = own.fc1, own.fc2, own.self_attn["out_proj"]
    for part in ("weight", "bias"):
        stacked = torch.cat([getattr(own.self_attn[f"{name}_proj"], part) for name in "qkv"])
        getattr(theirs.self_attn, f"in_proj_{part}").data = stacked.detach()
    tokens = torch.randn(2, 7, 256)
    torch.testing.assert_close(own(tokens, torch.zeros(7, 256)), theirs(tokens), atol=1e-4, rtol=0)
