"""What a ground-truth command hands to the planner and the runner."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gtbuild.manifest import Manifest
from gtbuild.records import Skipped
from gtbuild.shards.schema import Entry, Json


@dataclass(frozen=True, slots=True)
class Unit:
    """The work for one entry of a shard."""

    name: str
    split: str
    files: tuple[str, ...]  # Read by the worker; a change in any makes the entry stale.
    given: str  # Digest of what else the entry depends on, such as its rows of a shared label file.
    source: Any  # For `Recipe.build`.
    scene: str = ""
    weight: int = 1  # How many pictures it holds.


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs besides its units."""

    kind: str
    settings: Json  # Users' choices: a change is refused without --overwrite.
    algorithm: str  # Ours: a change makes shards stale.
    build: Callable[[Any], Entry]


@dataclass
class Job:
    recipe: Recipe
    units: list[Unit]  # In data set order.
    excluded: list[str]
    skipped: Skipped
    manifest: Manifest  # With whatever the readers found out about own data.
    remarks: list[str] = field(default_factory=list)
    request: Json = field(default_factory=dict)  # What the user asked for, as the index records it.
