"""What a pipeline hands to the planner and the runners."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import digest
from gtbuild.jobs.lockstep import Steps
from gtbuild.manifest import Manifest
from gtbuild.records import Skipped
from gtbuild.shards.schema import Entry, Json


@dataclass(frozen=True, slots=True)
class Unit[Source]:
    """The work for one entry of a shard: a photo, a frame, or what the frames of a scene share.

    `Source` is what a pipeline builds one entry from, such as a photo with its labels.
    """

    name: str
    split: str | None  # None for a scene, which serves all splits.
    files: tuple[str, ...]  # Read by the worker; a change in any makes the entry stale.
    input_digest: str  # Of what else the entry depends on, such as its rows of a shared label file.
    source: Source
    scene: str = ""
    pictures: int = 1
    has_labels: bool = True  # False where `--unlabelled empty` stands in for them.

    @property
    def is_scene(self) -> bool:
        return self.split is None


@dataclass(frozen=True)
class EntryBuilder[Source]:
    """All that a worker needs besides its units."""

    kind: str
    settings: Json  # Users' choices: a change is refused without --overwrite.
    algorithm: str  # Our versions: a change makes shards stale.
    steps: Callable[[Source], Steps[Entry]]

    def digest(self) -> str:
        return digest([self.kind, self.settings, self.algorithm])


@dataclass
class Job[Source]:
    builder: EntryBuilder[Source]
    units: list[Unit[Source]]  # In data set order, the excluded ones too.
    excluded: list[str]
    skipped: Skipped
    manifest: Manifest  # With whatever the readers found out about own data.
    remarks: list[str] = field(default_factory=list)
    # What the user asked for, as the index records it.
    options: Json = field(default_factory=dict)
    own_data: Json = field(default_factory=dict)


def resolve_names(names: Iterable[str], wanted: Sequence[str], option: str = "--exclude") -> list[str]:
    """Return the full names. The end of a name will do, with or without its suffix, when it is unique."""
    known = set(names) if wanted else set()
    resolved = set()
    for word in wanted:
        matches = [word] if word in known else sorted(name for name in known if _ends_alike(name, word))
        if not matches:
            raise GtbuildError(f"{option} {word}: names no sample")
        if len(matches) > 1:
            raise GtbuildError(f"{option} {word}: could mean {some_of(matches)}; give more of the name")
        resolved.add(matches[0])
    return sorted(resolved)


def _ends_alike(name: str, word: str) -> bool:
    # The leading slash makes whole parts of a path match, so that 1.jpg is not 11.jpg.
    name = f"/{name.lower()}"
    word = f"/{word.lower()}"
    without_suffix = name.rpartition(".")[0]
    return name.endswith(word) or word.endswith(name) or without_suffix.endswith(word)
