"""SizeNet's proposals: how they are learned, picked and scored."""

import json

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from test_training_support import TinyFinder, build_set, cli, tiny_model, torch, train  # noqa: F401

from gtbuild import GtbuildError
from gtbuild_models import counter as counting
from gtbuild_models.counter import Counter, CrowdMap
from gtbuild_models.engine.device import pick_device
from gtbuild_models.heads import pick_heads
from gtbuild_models.metrics import count_matches, localisation_scores, match_columns
from gtbuild_models.networks import NETWORKS, create_network
from gtbuild_models.single_view.proposal_losses import proposal_losses
from gtbuild_models.single_view.recipe import RECIPES, recipe_for


def proposals_of(cells, shape_hw=(8, 8)):
    """`cells` maps (row, column) to a logit, an offset in x and y, and a size."""
    proposals = np.zeros((4, *shape_hw), np.float32)
    proposals[0] = -20
    for (row, column), (logit, x, y, size) in cells.items():
        proposals[:, row, column] = logit, x, y, np.log(size)
    return proposals


def test_the_losses_lead_to_each_head_once_with_its_size():
    points_xy = torch.tensor([[[5.0, 9.0], [9.5, 9.0], [40.0, 30.0], [63.9, 0.1], [0.0, 0.0]]])
    sizes = torch.tensor([[5.0, 5.0, 30.0, 12.0, 0.0]])  # The last one is padding.
    proposals = torch.zeros(1, 4, 12, 16, requires_grad=True)
    adam = torch.optim.Adam([proposals], 0.05)
    for _ in range(300):
        adam.zero_grad()
        sum(proposal_losses(proposals, points_xy, sizes, 4)).backward()
        adam.step()
    assert (proposals[0, 0] > 0).sum() == 4
    heads = pick_heads(proposals[0].detach().numpy(), 4, (48, 64), 4)
    order = heads.points_xy[:, 0].argsort()
    np.testing.assert_allclose(heads.points_xy[order], points_xy[0, :4], atol=0.2)
    np.testing.assert_allclose(heads.sizes[order], sizes[0, :4], rtol=0.1)


@pytest.mark.parametrize("padding", [0, 3])
def test_crops_of_nobody_lower_every_score(padding):
    proposals = torch.zeros(2, 4, 4, 4, requires_grad=True)
    points, sizes = proposal_losses(proposals, torch.zeros(2, padding, 2), torch.zeros(2, padding), 4)
    (points + sizes).backward()
    assert points.item() == pytest.approx(16 * np.log(2))  # A unit area has 16 cells.
    assert (proposals.grad[:, 0] > 0).all() and not proposals.grad[:, 1:].any()


@pytest.mark.parametrize(
    ("size", "points_xy", "scores"),
    [(4, [[26, 26], [5, 7]], [0.6, 0.5]), (20, [[20 / 3, 7], [26, 26]], [0.75, 0.6])],
)
def test_the_proposals_on_a_large_head_are_merged(size, points_xy, scores):
    cells = {(1, 1): (0, -1, 1, size), (1, 2): (np.log(1 / 3), 0, 1, size), (6, 6): (np.log(1.5), 0, 0, size)}
    heads = pick_heads(proposals_of(cells), 4, (32, 32), count=2)
    np.testing.assert_allclose(heads.points_xy, points_xy, atol=1e-4)
    np.testing.assert_allclose(heads.scores, scores, atol=1e-4)


def test_heads_follow_the_count_and_the_mask():
    cells = np.zeros((8, 8), np.float32)
    cells[1, 1] = cells[6, 7] = 0.9
    crowd = CrowdMap(cells, 4, (32, 32), proposals_of({(1, 1): (3, 0, 0, 8), (6, 7): (1, 9, 0, 8)}))
    np.testing.assert_allclose(crowd.heads().points_xy, [[6, 6], [31.99, 26]], atol=1e-4)
    np.testing.assert_allclose(
        crowd.within(np.array([[False, True]])).heads().points_xy, [[31.99, 26]], atol=1e-4
    )
    assert crowd.within(np.zeros((1, 1), bool)).heads().points_xy.shape == (0, 2)
    with pytest.raises(GtbuildError, match="--model sizenet"):
        CrowdMap(cells, 4, (32, 32)).heads()


def test_tiles_give_the_heads_of_the_whole_picture(monkeypatch):
    torch.manual_seed(0)
    counter = Counter(TinyFinder().eval(), pick_device("cpu", fp32=True), {})
    rgb = np.random.default_rng(0).integers(0, 256, (150, 270, 3), np.uint8)
    whole = counter.predict_rgb(rgb)
    monkeypatch.setattr(counting, "TILE_PX", 128)
    monkeypatch.setattr(counting, "TILE_MARGIN_PX", 32)
    np.testing.assert_allclose(counter.predict_rgb(rgb).proposals, whole.proposals, atol=1e-5)
    assert len(whole.heads().sizes) == round(whole.count) > 10


@pytest.mark.parametrize("seed", range(10))
def test_matching_equals_the_hungarian_method(seed):
    random = np.random.default_rng(seed)
    found_xy = random.uniform(0, 60, (random.integers(60), 2))
    true_xy = random.uniform(0, 60, (40, 2))
    radii = random.uniform(1, 9, 40)
    can_pair = cdist(found_xy, true_xy) <= radii
    assert count_matches(found_xy, true_xy, radii) == can_pair[linear_sum_assignment(can_pair, True)].sum()


def test_scores_are_pooled_over_photos():
    true_xy = np.array([[0.0, 0], [100, 0], [200, 0]])
    found_xy = np.array([[3.0, 0], [0, 1], [106, 0], [220, 0]])
    nobody = np.empty((0, 2))
    rows = [
        match_columns(found_xy, true_xy, np.array([10, 5, 30])),
        match_columns(found_xy[:1], nobody, nobody[:, 0]),
    ]
    scores = localisation_scores(rows)
    assert (scores["precision"], scores["recall"], scores["f1"]) == (2 / 5, 2 / 3, 0.5)
    assert (scores["recall_4px"], scores["recall_head"]) == (1 / 3, 2 / 3)


@pytest.mark.parametrize("name", ["sizenet", "sizenet-small"])
def test_every_weight_learns(name):
    network = create_network(name)
    prediction = network(255 * torch.rand(1, 3, 64, 96))
    assert prediction.proposals.shape == (1, 4, 16, 24)
    losses = proposal_losses(prediction.proposals, torch.tensor([[[20.0, 31]]]), torch.tensor([[7.0]]), 4)
    (prediction.density.sum() + sum(losses)).backward()
    assert [key for key, weights in network.named_parameters() if not weights.grad.any()] == []


def test_evaluate_scores_the_heads(tmp_path, monkeypatch):
    monkeypatch.setitem(NETWORKS, "tiny", TinyFinder)
    shards = build_set(tmp_path, train=[5, 10, 20, 40], test=[60])
    assert " f1 " in train(shards, tmp_path / "run").stderr
    scores = json.loads(cli("evaluate", tmp_path / "run", "--data", shards, "--json").stdout)
    assert 0 < scores["f1_4px"] <= scores["f1"] < scores["precision"]


def test_a_gpu_gets_a_longer_run_and_the_papers_recipe_stays():
    assert recipe_for("sizenet", "default", True).passes > 5 * recipe_for("sizenet", "default", False).passes
    assert recipe_for("mbttbf-scfb", "default", True) == RECIPES["default"]
    assert recipe_for("sizenet", "paper", True) == RECIPES["paper"]


def test_a_run_goes_on_as_the_model_that_it_is(tmp_path):
    shards = build_set(tmp_path, train=[5, 10, 20])
    run = tmp_path / "run"
    train(shards, run, "--max-steps", 2)
    resumed = cli("train", "--data", shards, "--out", run, "--config", tmp_path / "run.toml")
    assert "tiny on" in resumed.stderr and "from step 2 of 4" in resumed.stderr
