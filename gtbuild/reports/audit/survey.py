"""Running a ground-truth job without writing it, to collect what it would find."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.jobs.job import EntryBuilder, Job, Unit
from gtbuild.jobs.local import in_parallel
from gtbuild.jobs.lockstep import run_alone
from gtbuild.jobs.plan import costliest_first, plan_shards
from gtbuild.jobs.worker import entry_steps
from gtbuild.shards.schema import PHOTO_RECORD, Json

SIZE_EDGES_PX = 2.0 ** np.arange(0, 10.25, 0.25)  # From 1 to 1024 px, four bins to each doubling.


@dataclass
class Survey:
    samples: dict[str, Json] = field(default_factory=dict)  # The facts of each photo or frame, by name.
    scenes: dict[str, Json] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    size_counts: np.ndarray = field(default_factory=lambda: np.zeros(len(SIZE_EDGES_PX) - 1, int))


def survey(job: Job, workers: int | None, advance: Callable[[int], None]) -> Survey:
    total = Survey()
    calls = [(job.builder, shard.units) for shard in costliest_first(plan_shards(job))]
    for part in in_parallel(_survey_units, calls, workers):
        total.samples |= part.samples
        total.scenes |= part.scenes
        total.errors |= part.errors
        total.size_counts += part.size_counts
        advance(len(part.samples) + len(part.scenes) + len(part.errors))
    # Back into data set order, since the parts finish in any order.
    total.samples = {unit.name: total.samples[unit.name] for unit in job.units if unit.name in total.samples}
    total.scenes = {unit.scene: total.scenes[unit.scene] for unit in job.units if unit.scene in total.scenes}
    return total


def _survey_units(builder: EntryBuilder, units: Sequence[Unit]) -> Survey:
    part = Survey()
    for unit in units:
        try:
            entry = run_alone(entry_steps(builder, unit))
        except GtbuildError as error:
            part.errors[unit.name] = str(error)
            continue
        if unit.is_scene:
            worst_px = np.fmax.reduce(entry.records["rig"]["residuals_px"])  # Over the periods.
            part.scenes[unit.scene] = {**entry.facts, "residuals_px": worst_px}
            continue
        part.samples[unit.name] = entry.facts
        if PHOTO_RECORD in entry.records:
            sizes_px = entry.records[PHOTO_RECORD]["head_sizes"].clip(SIZE_EDGES_PX[0], SIZE_EDGES_PX[-1])
            counts, _edges = np.histogram(sizes_px, SIZE_EDGES_PX)
            part.size_counts += counts
    return part
