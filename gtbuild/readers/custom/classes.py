"""Which classes of labels are heads."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gtbuild.errors import GtbuildError, some_of
from gtbuild.readers.custom.marks import folded

ALL_CLASSES = "*"
_WORDS_FOR_A_HEAD = {"head", "face", "person", "people", "pedestrian", "human"}


def holds_classes(values: Iterable[object]) -> bool:
    """For a column or an attribute whose name does not say so."""
    return any(isinstance(value, str) and value.strip().lower() in _WORDS_FOR_A_HEAD for value in values)


def choose_classes(counts: Counter[str], wanted: Sequence[str], path: str) -> set[str]:
    chosen = set(map(folded, wanted))
    listed = some_of([f"{name!r} ({count:,})" for name, count in counts.most_common()], 12)
    if ALL_CLASSES in chosen or (not chosen and len(counts) < 2):
        return set(counts)
    if not chosen:
        raise GtbuildError(
            f"{path}: the labels have several classes: {listed}. Say which are heads with --class NAME, "
            f"which may be repeated, or take all with --class '{ALL_CLASSES}'."
        )
    if unknown := sorted(chosen - set(counts)):
        raise GtbuildError(f"{path}: no label has the class {unknown[0]!r}; the classes are {listed}")
    return chosen
