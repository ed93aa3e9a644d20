"""Running a ground-truth job without writing it, to collect what it would find."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.jobs.job import Job, Recipe, Unit
from gtbuild.jobs.local import in_parallel
from gtbuild.jobs.plan import dearest_first, plan_shards
from gtbuild.shards.schema import Json

SIZE_EDGES_PX = 2.0 ** np.arange(0, 10.25, 0.25)


@dataclass
class Survey:
    facts: dict[str, Json] = field(default_factory=dict)  # By unit name.
    errors: dict[str, str] = field(default_factory=dict)
    size_counts: np.ndarray = field(default_factory=lambda: np.zeros(len(SIZE_EDGES_PX) - 1, int))


def survey(job: Job, workers: int | None, advance: Callable[[int], None]) -> Survey:
    total, shards = Survey(), dearest_first(plan_shards(job))
    for part in in_parallel(_survey_units, [(job.recipe, shard.units) for shard in shards], workers):
        total.facts |= part.facts
        total.errors |= part.errors
        total.size_counts += part.size_counts
        advance(len(part.facts) + len(part.errors))
    total.facts = {unit.name: total.facts[unit.name] for unit in job.units if unit.name in total.facts}
    return total


def _survey_units(recipe: Recipe, units: Sequence[Unit]) -> Survey:
    part = Survey()
    for unit in units:
        try:
            entry = recipe.build(unit.source)
        except GtbuildError as error:
            part.errors[unit.name] = str(error)
            continue
        part.facts[unit.name] = {"split": unit.split, **entry.facts}
        if photo := entry.records.get(""):
            part.size_counts += np.histogram(
                np.clip(photo["head_sizes"], *SIZE_EDGES_PX[[0, -1]]), SIZE_EDGES_PX
            )[0]
        if rig := entry.records.get("rig"):
            part.facts[unit.name]["residuals_px"] = np.fmax.reduce(rig["residuals_px"])
    return part
