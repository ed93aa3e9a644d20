"""The files of a run: opening its model, and the rules that keep one run from overwriting another."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from torch import Tensor, nn

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import temporary_target, write_atomically
from gtbuild.manifest import HOMOGRAPHIES, SCALE_MAPS
from gtbuild_models.engine.checkpoint import load_checkpoint
from gtbuild_models.engine.weights import load_exactly

MODEL = "model.safetensors"
STATE = "state.safetensors"
SETTINGS = "settings.json"
LOG = "log.csv"
CURVES = "curves.png"
FILES = (MODEL, STATE, LOG, CURVES, SETTINGS)
FITTED_STEPS = "fitted_steps"  # In the settings: the length that a time budget gave the schedule.
STOPPED_AT = "stopped_at"  # In the header of a model whose run has not reached the end of its schedule.
PRETRAINED = "pretrained"  # The name of the run that comes with the package.
PRETRAINED_FILE = Path(__file__).parents[1] / "pretrained.safetensors"

_WRONG_KIND = {
    SCALE_MAPS: "is a multi-view model. Use it with multi-view shards, or `SceneCounter`.",
    HOMOGRAPHIES: "is a single-view model. Use it with single-view shards, or as --counter.",
}


class SavedModel(NamedTuple):
    path: Path
    header: dict[str, Any]
    groups: dict[str, dict[str, Tensor]]

    def load_into(self, network: nn.Module) -> None:
        load_exactly(network.eval(), self.groups["model"], self.path)


@contextmanager
def open_model(run: Path | str, kind: str | None = None, header_only: bool = False) -> Iterator[SavedModel]:
    """The model of a run folder, or a model file. What the block misses in it is blamed on the file.

    `kind` is the kind of shards that it must have been trained on.
    """
    path, *other_folds = model_files(Path(run))
    if other_folds:
        raise GtbuildError(f"{run}: holds a model for each fold. Choose one, such as {path.parent}.")
    header, groups = load_checkpoint(path, header_only)
    with blaming(path, "a model"):
        if kind and header["settings"]["kind"] != kind:
            raise GtbuildError(_WRONG_KIND[kind])
        if "stage" in header["settings"]:
            raise GtbuildError("is one stage of a run. Give the run's own folder.")
        yield SavedModel(path, header, groups)


def fold_folder(run: Path, fold: int) -> Path:
    return run / f"fold-{fold}"


def model_files(run: Path) -> list[Path]:
    """The model that `run` names: a file, else one for each fold, else the run's own."""
    if str(run) == PRETRAINED and not any(run.glob(f"**/{SETTINGS}")):  # A user's own run goes first.
        return [PRETRAINED_FILE]
    if run.is_file():
        return [run]
    found = sorted(run.glob(f"fold-*/{MODEL}")) or list(run.glob(MODEL))
    if not found and (run / SETTINGS).exists():
        raise GtbuildError(f"{run}: has no {MODEL} yet. Run its `cli train` again, perhaps with --max-steps.")
    if not found:
        raise GtbuildError(f"{run}: no {MODEL} here. Give the --out folder of `cli train`, or that file.")
    return found


def discard(run: Path) -> None:
    """Let a run start again. The settings go last: while they are there, so is the reason to."""
    for name in FILES:
        (run / name).unlink(missing_ok=True)


@contextmanager
def claim(run: Path, settings: Mapping[str, Any]) -> Iterator[None]:
    """Lock a folder for a run with these settings: a new run, or the same one resumed."""
    run.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run / ".lock", timeout=0)
    with suppress(OSError, NotImplementedError):  # Some network file systems have no locks.
        try:
            lock.acquire()
        except Timeout:
            raise GtbuildError(
                f"{run}: another `cli train` is using it. Wait, or choose another --out."
            ) from None
    try:
        _refuse_other_work(run, json.loads(json.dumps(settings)))
        for path in run.iterdir():
            if temporary_target(path.name) in FILES:
                path.unlink()
        write_settings(run, settings)
        yield
    finally:
        lock.release()


def _refuse_other_work(run: Path, settings: dict[str, Any]) -> None:
    present = [name for name in FILES if (run / name).exists()]
    saved = saved_settings(run)
    has_state = STATE in present or any(run.glob(f"*/{STATE}"))  # A run's stages have a state each.
    if present and ("data_digest" not in saved or (MODEL in present and not has_state)):
        raise GtbuildError(f"{run}: holds {present[0]}, but no run that can go on. Choose another --out.")
    changes = differences(saved, settings)
    if has_state and changes:
        raise GtbuildError(
            f"{run}: was started with other settings ({'; '.join(changes)}). "
            "Repeat those to go on, or choose another --out."
        )


def write_settings(run: Path, settings: Mapping[str, Any]) -> None:
    write_atomically(run / SETTINGS, json.dumps(settings, indent=2).encode(), b"\n")


def saved_settings(run: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((run / SETTINGS).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return {}


def started_settings(run: Path) -> dict[str, Any]:
    """The settings of the run in a folder, or of its first fold, if it has a state to go on from."""
    states = sorted([*run.glob(STATE), *run.glob(f"fold-*/{STATE}")])
    return saved_settings(states[0].parent) if states else {}


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Describe each setting that has changed. Settings that only `new` has do not count."""
    changes = []
    for key, value in old.items():
        if isinstance(value, dict) and isinstance(new.get(key), dict):
            changes += differences(value, new[key], f"{prefix}{key}.")
        elif value != new.get(key) and key != FITTED_STEPS:
            changes.append(f"{prefix}{key} was {value!r}, now {new.get(key)!r}")
    return changes
