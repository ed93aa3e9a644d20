"""What makes `cli predict pretrained` quick must change no count. Its time is in benchmarks/."""

import subprocess
import sys

import helpers
import numpy as np
import pytest
from predict_support import save_model
from test_training_support import NETWORKS, torch

from gtbuild_models.counter import Counter


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    network = NETWORKS["sizenet-small"]()
    for weights in network.parameters():  # As timm makes them, the blocks add next to nothing.
        weights.data += 0.05 * torch.randn_like(weights)
    path = tmp_path_factory.mktemp("small") / "model.safetensors"
    return save_model(path, "sizenet-small", network=network)


def test_the_faster_convolutions_give_the_same_maps(model):
    rgb = np.array(helpers.texture(0, (70, 100)))
    quick = Counter.load(model, "cpu", fp32=True).predict_rgb(rgb)
    usual = Counter.load(model, "cpu", fp32=True, as_trained=True).predict_rgb(rgb)
    np.testing.assert_allclose(quick.cells, usual.cells, rtol=1e-4)
    np.testing.assert_allclose(quick.proposals, usual.proposals, atol=1e-3)


def test_counting_photos_needs_no_slow_import_and_no_network(model, tmp_path):
    photo = helpers.write(tmp_path / "a.jpg", helpers.texture())
    code = (
        "import sys\n"
        "sys.addaudithook(lambda event, _: event == 'socket.connect' and sys.exit('it used the network'))\n"
        "from gtbuild_cli.training import main; main(standalone_mode=False)\n"
        "assert not {'scipy', 'numba', 'h5py', 'matplotlib'} & sys.modules.keys()"
    )
    words = [sys.executable, "-c", code, "predict", model, photo, "--out", tmp_path]
    assert subprocess.check_output(words).startswith(b"a.jpg\t")
