"""The files of a run, and the rules that keep one run from overwriting another."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import temporary_target, write_atomically
from gtbuild_models.checkpoint import load_checkpoint
from gtbuild_models.multiview.recipe import STAGES

MODEL = "model.safetensors"
STATE = "state.safetensors"
SETTINGS = "settings.json"
LOG = "log.csv"
CURVES = "curves.png"
FILES = (MODEL, STATE, SETTINGS, LOG, CURVES)


def fold_folder(run: Path, fold: int | str) -> Path:
    return run / f"fold-{fold}"


def model_files(run: Path) -> list[Path]:
    """The model that `run` names: a file, else one for each fold, else the run's own."""
    if run.is_file():
        return [run]
    found = sorted(run.glob(str(fold_folder(Path(), "*") / MODEL))) or list(run.glob(MODEL))
    if not found and (run / SETTINGS).exists():
        raise GtbuildError(f"{run}: has no {MODEL} yet. Run its `cli train` again, perhaps with --max-steps.")
    if not found:
        raise GtbuildError(f"{run}: no {MODEL} here. Give the --out folder of `cli train`, or that file.")
    return found


def only_model(run: Path) -> Path:
    path, *other_folds = model_files(run)
    if other_folds:
        raise GtbuildError(f"{run}: holds a model for each fold. Choose one, such as {path.parent}.")
    return path


def kind_of(run: Path) -> str:
    """The kind of shards that a run's model was trained on."""
    with blaming(path := only_model(run), "a model"):
        return str(load_checkpoint(path, header_only=True).header["settings"]["kind"])


def discard(run: Path) -> None:
    """Let a run start again. The settings go last: while they are there, so is the reason to."""
    for name in (MODEL, STATE, LOG, CURVES, SETTINGS):
        (run / name).unlink(missing_ok=True)


@contextmanager
def claim(run: Path, settings: Mapping[str, Any]) -> Iterator[None]:
    """Hold a folder for a run with these settings: a new one, or the same one going on."""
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
        write_atomically(run / SETTINGS, json.dumps(settings, indent=2).encode(), b"\n")
        yield
    finally:
        lock.release()


def _refuse_other_work(run: Path, settings: dict[str, Any]) -> None:
    present = [name for name in FILES if (run / name).exists()]
    saved = saved_settings(run)
    has_state = any((run / stage / STATE).exists() for stage in ("", *STAGES))
    if present and ("data_digest" not in saved or (MODEL in present and not has_state)):
        raise GtbuildError(f"{run}: holds {present[0]}, but no run that can go on. Choose another --out.")
    if has_state and (changes := differences(saved, settings)):
        raise GtbuildError(
            f"{run}: was started with other settings ({'; '.join(changes)}). "
            "Repeat those to go on, or choose another --out."
        )


def saved_settings(run: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((run / SETTINGS).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> list[str]:
    changes = []
    for key in old:  # Settings that a later version adds do not strand a run.
        if isinstance(old[key], dict) and isinstance(new.get(key), dict):
            changes += differences(old[key], new[key], f"{prefix}{key}.")
        elif old[key] != new.get(key):
            changes.append(f"{prefix}{key} was {old[key]!r}, now {new.get(key)!r}")
    return changes
