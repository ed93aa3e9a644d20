"""What the trainer's tests share: a network small enough to train in no time, and small data sets."""

import helpers
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

torch = pytest.importorskip("torch")

from gtbuild.files import digest  # noqa: E402
from gtbuild_cli.training import main  # noqa: E402
from gtbuild_models.density_network import DensityHead, DensityNetwork  # noqa: E402
from gtbuild_models.engine.checkpoint import migrate_key  # noqa: E402
from gtbuild_models.engine.weights import fetch_weights, load_exactly  # noqa: E402
from gtbuild_models.networks import NETWORKS  # noqa: E402
from gtbuild_models.networks.layers import conv_relu  # noqa: E402
from gtbuild_models.networks.sizenet import ProposalHead  # noqa: E402

QUICK = {"backbone_weights": '"none"', "crop_px": 64, "batch_size": 4, "warmup_steps": 2, "validations": 2}


class NoBackbone(torch.nn.Module):
    name = hub_name = "none"
    mean_rgb = (0.485, 0.456, 0.406)
    std_rgb = (0.229, 0.224, 0.225)

    def freeze(self, blocks):
        """There are no blocks."""

    def load_pretrained(self, source):
        load_exactly(self, fetch_weights(source), source)


class Tiny(DensityNetwork):
    stride = 4

    def __init__(self):
        super().__init__(NoBackbone())
        self.layers = torch.nn.Sequential(torch.nn.AvgPool2d(4), conv_relu(3, 8), conv_relu(8, 8))
        self.head = DensityHead(8)

    def forward(self, images):
        return self.prediction(self.layers((images - self.mean) / self.std))


class TinyFinder(Tiny):
    def __init__(self):
        super().__init__()
        self.proposal_head = ProposalHead(8, self.stride)

    def forward(self, images):
        prediction = super().forward(images)
        return prediction._replace(proposals=self.proposal_head(prediction.features))


@pytest.fixture(scope="module", autouse=True)
def tiny_model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(NETWORKS, "tiny", Tiny)
        # Drawing the curves would be most of a tiny run's time. One test draws them.
        patch.setattr("gtbuild_models.engine.run_log.figure_bytes", lambda figure: b"")
        yield


def cli(*words, fails=False):
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def train(data, run, *words, fails=False, **settings):
    lines = (f"{key} = {value}\n" for key, value in (QUICK | {"steps": 4} | settings).items())
    config = helpers.write(run.with_name(f"{run.name}.toml"), "".join(lines))
    return cli(
        "train", "--data", data, "--out", run, "--model", "tiny", "--config", config, *words, fails=fails
    )


def build_set(folder, *options, dataset="qnrf", shape_hw=(48, 64), **splits):
    """Shards in `folder`. Each split is a list of seeds; a photo has as many heads as its seed says."""
    for split, seeds in splits.items():
        for number, seed in enumerate(seeds, start=1):
            stem = (
                folder / "data" / (f"{split.title()}/img_{number:04}" if dataset == "qnrf" else f"{number}")
            )
            points = np.random.default_rng(seed).uniform(0, shape_hw[::-1], (seed, 2))
            helpers.write(stem.with_suffix(".jpg"), helpers.texture(seed, shape_hw))
            helpers.write(stem.with_name(f"{stem.name}_ann.mat"), {"annPoints": points})
    return build_shards(folder, "--dataset", dataset, *options)


def build_shards(folder, *options):
    out = folder / "shards"
    helpers.run(
        "scale-maps", "--root", folder / "data", "--out", out, "--scale", "knn", "--workers", 1, *options
    )
    return out


def released_layout(network, resnet_prefix="backbone."):
    """A hash of a network's shapes, under the names that checkpoint format 1 gave its weights."""
    shapes = {}
    for key, weights in network.state_dict().items():
        prefix = resnet_prefix if key.startswith("counter.") else "backbone."
        old_key = key.replace("backbone.timm_model.features_", "backbone.features.")
        old_key = old_key.replace("backbone.timm_model.", prefix)
        assert migrate_key(old_key) == key
        shapes[old_key] = list(weights.shape)
    return digest(shapes)


def has_curve(plot):
    """Whether anything is drawn in matplotlib's first colour."""
    return (np.array(Image.open(plot).convert("RGB")) == (31, 119, 180)).all(axis=2).any()
