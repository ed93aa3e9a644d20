"""`cli export`: the file is run as the manual shows, in a process that cannot import torch."""

import subprocess
import sys

import helpers
import numpy as np
import pytest
from PIL import Image
from predict_support import SPOT_PX, save_model, spot_finder, spots  # noqa: F401
from test_manual import code_blocks
from test_training_support import NETWORKS, cli, tiny_model, torch  # noqa: F401

from gtbuild.images import load_photo
from gtbuild_models.counter import Counter

onnxruntime = pytest.importorskip("onnxruntime")

from gtbuild_models.single_view.onnx_graph import preparation_graph  # noqa: E402


def test_the_manuals_lines_count_like_predict_without_torch(tmp_path):
    torch.manual_seed(0)
    network = NETWORKS["sizenet-small"]()
    torch.nn.init.normal_(network.head.weight, std=1)  # The count now depends much on the picture.
    model = save_model(tmp_path / "small.safetensors", "sizenet-small", 400, network=network)
    cli("export", model, "--out", tmp_path / "model.onnx")
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()[:100_000]  # No paths of this computer.
    (example,) = (code for code in code_blocks("docs/predicting.md", "python") if "onnxruntime" in code)
    no_torch = "import sys; sys.modules.update(torch=None, gtbuild=None)\n"
    for shape_hw in [(131, 203), (700, 450)]:
        photo = helpers.write(tmp_path / "crowd.jpg", helpers.texture(1, shape_hw))
        printed = subprocess.check_output([sys.executable, "-c", no_torch + example], cwd=tmp_path)
        assert float(printed) == pytest.approx(
            float(cli("predict", model, photo).stdout.split()[1]), rel=0.01
        )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for shape_hw in [(1, 1), (33, 90)]:
        rgb = np.array(helpers.texture(2, shape_hw))
        crowd = Counter.load(model, fp32=True).predict_rgb(rgb)
        density, sizes = session.run(None, {"image": rgb})
        np.testing.assert_allclose(density, crowd.cells, rtol=0.01)
        np.testing.assert_allclose(sizes, np.exp(crowd.proposals[3]), rtol=0.01)


def test_sizes_are_in_pixels_of_the_input(tmp_path):
    cli("export", save_model(tmp_path / "model.safetensors", "spots", 160), "--out", tmp_path / "new/a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "new/a.onnx")
    density, sizes = session.run(None, {"image": spots([(20, 40), (100, 60)], zoom=3)})
    assert density.shape == (24, 40) and density.sum() == 2 and density[9:11, 4:6].sum() == 1
    np.testing.assert_allclose(sizes, 3 * SPOT_PX, rtol=1e-5)


def test_a_network_without_sizes_gives_the_density_alone(tmp_path):
    model = save_model(tmp_path / "model.safetensors", "tiny")
    cli("export", model, "--out", tmp_path / "a.onnx")
    rgb = np.array(helpers.texture())
    (density,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"image": rgb})
    assert density.sum() == pytest.approx(Counter.load(model).predict_rgb(rgb).count, rel=0.01)


@pytest.mark.parametrize("resizing", [(None, None), (100, None), (None, (64, 96)), (150, (80, 90))])
def test_the_graph_resizes_as_photos_are_resized(tmp_path, resizing):
    session = onnxruntime.InferenceSession(preparation_graph(4, *resizing).SerializeToString())
    random = np.random.default_rng(0)
    for shape_hw in random.integers(20, 300, (10, 2)):
        rgb = random.integers(0, 256, (*shape_hw, 3), np.uint8)
        expected = load_photo(helpers.write(tmp_path / "a.png", Image.fromarray(rgb)), *resizing).rgb
        height, width, _ = expected.shape
        padded, cells_hw, _ = session.run(None, {"image": rgb})
        assert list(cells_hw) == [-(-height // 4), -(-width // 4)]
        np.testing.assert_allclose(padded[0, :, :height, :width].transpose(1, 2, 0), expected, atol=1)


def test_no_file_of_the_users_is_replaced(tmp_path):
    model = save_model(tmp_path / "model.safetensors", "tiny")
    own = helpers.write(tmp_path / "own.onnx", "mine")
    assert "did not write" in cli("export", model, "--out", own, fails=True).stderr
    assert "ends in .onnx" in cli("export", model, "--out", model, fails=True).stderr
    assert own.read_text() == "mine"
