"""What a model costs: its parameters, and the operations and the time that one sample takes."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from gtbuild.shards.frames import Frame
from gtbuild.shards.samples import Sample
from gtbuild_models.counter import Counter
from gtbuild_models.multiview.scene_counter import SceneCounter
from gtbuild_models.multiview.views import read_view

TIMED_PASSES = 5


class Cost(NamedTuple):
    parameters: int
    flops: int  # Of convolutions and matrix products. A multiplication and an addition are two.
    seconds: float  # From decoded pixels to the count.
    device: str


def measure_cost(model: Path, sample: Sample | Frame, device: str) -> Cost:
    counter: Counter | SceneCounter
    count: Callable[[], object]
    if isinstance(sample, Sample):
        counter = Counter.load(model, device)
        count = partial(counter.predict_rgb, sample.image)
    else:
        counter = SceneCounter.load(model, device)
        count = partial(counter.network.count_views, list(map(read_view, sample.views)), counter.device)
    # Torch counts no operations inside the CPU's fused attention, so the plain one runs here.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as operations:
        count()
    seconds = []
    for _ in range(TIMED_PASSES):  # A count ends on the host, so the clock waits for a GPU.
        start = time.perf_counter()
        count()
        seconds.append(time.perf_counter() - start)
    parameters = sum(weights.numel() for weights in counter.network.parameters())
    return Cost(parameters, operations.get_total_flops(), statistics.median(seconds), str(counter.device))
