"""The things that can be scored: a run of either kind, or a file of predictions."""

from pathlib import Path

from gtbuild.files import suffix_of
from gtbuild.manifest import SCALE_MAPS
from gtbuild.readers.custom.tables.cells import TABLE_SUFFIXES
from gtbuild.shards.reader import Shards
from gtbuild_models.engine import run_folder
from gtbuild_models.evaluation import Evaluation, ScoringRequest
from gtbuild_models.multiview.evaluate import evaluate as evaluate_multi_view
from gtbuild_models.scoring.score_file import evaluate_file
from gtbuild_models.single_view.evaluate import evaluate as evaluate_single_view


def is_prediction_file(source: Path) -> bool:
    return source.is_file() and suffix_of(source.name) in TABLE_SUFFIXES


def folder_for_results(source: Path) -> Path | None:
    """The default place for an evaluation's files. The model inside the package has none."""
    if run_folder.model_files(source)[0].resolve() == run_folder.PRETRAINED_FILE.resolve():
        return None
    return source / "evaluation" if source.is_dir() else source.with_suffix(".evaluation")


def evaluate(source: Path, shards: Shards, request: ScoringRequest) -> Evaluation:
    if is_prediction_file(source):
        return evaluate_file(source, shards, request)
    if shards.kind == SCALE_MAPS:
        return evaluate_single_view(source, shards, request)
    return evaluate_multi_view(source, shards, request)
