"""Training a single-view counter from shards."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import digest
from gtbuild.shards.splits import folds_of
from gtbuild_models.counter import Counter
from gtbuild_models.data.crops import Crops
from gtbuild_models.data.leaks import describe_samples, lineage
from gtbuild_models.data.splits import PhotoSplit, choose_split
from gtbuild_models.density_network import DensityNetwork
from gtbuild_models.engine import run_folder
from gtbuild_models.engine.device import Device
from gtbuild_models.engine.limits import Limits
from gtbuild_models.engine.processes import SINGLE_PROCESS, Processes
from gtbuild_models.engine.recipe import AUTO
from gtbuild_models.engine.request import TrainingRequest
from gtbuild_models.loop import Trainer
from gtbuild_models.metrics import validation_scores
from gtbuild_models.networks import create_network
from gtbuild_models.single_view.batches import CropBatches, PhotoSampler
from gtbuild_models.single_view.evaluate import score_sample
from gtbuild_models.single_view.fine_tuning import (
    baseline_errors,
    describe_comparison,
    without_learned_validation,
)
from gtbuild_models.single_view.losses import density_losses, in_network_units
from gtbuild_models.single_view.proposal_losses import proposal_losses
from gtbuild_models.single_view.recipe import SingleViewRecipe
from gtbuild_models.task import StepResult


@dataclass
class CountingTask:
    network: DensityNetwork
    split: PhotoSplit
    recipe: SingleViewRecipe
    device: Device
    workers: int = 0
    processes: Processes = SINGLE_PROCESS
    # Errors of opposite sign cancel in a photo's count, so on a few dozen photos MAE is mostly luck.
    criterion: str = "game1"
    fitted_steps: Callable[[], int] | None = None  # The run's length, where a time budget may change it.

    def batches(self, first_step: int) -> Iterator[Crops]:
        photos = PhotoSampler(self.split.train, self.recipe)
        step = first_step
        while True:
            large = self._takes_large_crops(step)
            crops = CropBatches(photos, self.recipe, self.network.stride, large, self.processes)
            batches = crops.from_step(step, self.workers)
            while self._takes_large_crops(step) == large:
                yield next(batches)
                step += 1

    def _takes_large_crops(self, step: int) -> bool:
        """Many small crops learn fastest, but the last steps take large ones.

        Every coarse cell of a small crop sees its border, and a network that has seen nothing else counts
        too many on whole photos.
        """
        steps = self.fitted_steps() if self.fitted_steps else self.recipe.steps
        return self.recipe.large_crop_share > 0 and step >= (1 - self.recipe.large_crop_share) * steps

    def step(self, batch: Crops) -> StepResult:
        crops = self.device.put(batch)
        prediction = self.network(self.device.images(crops.images))
        losses = density_losses(prediction, crops.bands, self.network.stride, self.recipe)
        if prediction.proposals is not None:
            points, sizes = proposal_losses(
                prediction.proposals, crops.points_xy, crops.head_sizes, self.network.stride
            )
            total = losses["loss"] + self.recipe.point_weight * points + self.recipe.size_weight * sizes
            losses = {
                "loss": total,
                "loss_density": losses["loss"],
                "loss_points": points,
                "loss_sizes": sizes,
            }
        return StepResult(losses, prediction.density, in_network_units(crops.bands, self.network.stride))

    def validate(self, network: DensityNetwork) -> dict[str, float]:
        counter = Counter(network, self.device, {})
        rows = [score_sample(counter, sample) for sample in self.split.val[self.processes.share]]
        return validation_scores(self.processes.gather(rows))


@dataclass
class SingleViewTraining(TrainingRequest):
    recipe: SingleViewRecipe
    fold: str | None = None  # A fold's number, or "all".
    official_split: bool = False
    start: Counter | None = None  # The model to fine-tune.
    gpu_recipe: bool = False  # Whether the recipe was fitted to a GPU. A resumed run keeps that.

    def run(self, out: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yields the folder of the run, or of each fold's run, and its model's scores."""
        if self.fold is None:
            yield out, self._train(out, None, self.limits)
            return
        folds = self._chosen_folds()
        for done, fold in enumerate(folds):
            if done and not self.limits.fits_schedule and self.processes.any(self.limits.seconds_left() <= 0):
                self.reporter.say("The time is up. Run the same command again for the other folds.")
                return
            time_share = 1 / (len(folds) - done) if self.limits.fits_schedule else 1
            folder = run_folder.fold_folder(out, fold)
            yield folder, self._train(folder, fold, self.limits.share(time_share))

    def _chosen_folds(self) -> list[int]:
        folds = folds_of(self.shards)
        if not folds:
            raise GtbuildError(f"{self.shards.folder}: this data set has no folds. Leave out --fold.")
        chosen = [fold for fold in folds if self.fold in ("all", str(fold))]
        if not chosen:
            choices = some_of(folds, len(folds))
            raise GtbuildError(f"There is no fold {self.fold!r}. Choose from: {choices}, all.")
        return chosen

    def _train(self, folder: Path, fold: int | None, limits: Limits) -> dict[str, Any]:
        self.set_up(self.recipe.seed, batch_size=self.recipe.batch_size)
        split = choose_split(self.shards, self.recipe.val_share, fold, self.official_split)
        if self.start:
            split = without_learned_validation(split, self.start.header)
        recipe = self.recipe.for_pixels(sum(math.prod(sample.shape_hw) for sample in split.train))
        network = create_network(self.model, recipe.backbone)
        has_weights = bool(self.start) or (folder / run_folder.STATE).exists()
        network.start_from(recipe.backbone_weights, recipe.frozen_blocks, has_weights)
        if self.start:
            network.load_state_dict(self.start.network.state_dict())
        if recipe.backbone_weights == AUTO:
            recipe = replace(recipe, backbone_weights=str(network.backbone.hub_name))
        header: dict[str, Any] = {
            "settings": self._settings(recipe, split, fold),
            "fp32": self.device.dtype == torch.float32,
            **describe_samples(train=split.train, val=split.val),
            "ancestors": lineage(self.start.header) if self.start else [],
        }
        with self.claim(folder, header["settings"]):
            task = CountingTask(network, split, recipe, self.device, self.workers, self.processes)
            data_name = ", ".join(self.shards.settings.get("sets", [self.shards.folder.name]))
            trainer = Trainer(task, recipe, self.device, folder, header, self.processes, data_name)
            task.fitted_steps = lambda: trainer.schedule.steps
            self._announce(split, trainer)
            # Before training, so that this counts towards --max-minutes.
            baselines = baseline_errors(split, self.start) if self.processes.is_rank_zero else {}
            result = trainer.fit(limits, self.reporter)
        if result["validation"] and baselines:
            self.reporter.say(describe_comparison(result["validation"]["mae"], baselines))
        return result

    def _settings(self, recipe: SingleViewRecipe, split: PhotoSplit, fold: int | None) -> dict[str, Any]:
        """All that must stay the same for a run to go on. Paths are not part of it: data may move."""
        photos = [
            [(sample.name, sample.fingerprint.hex(), sample.count) for sample in subset]
            for subset in (split.train, split.val)
        ]
        return {
            "kind": self.shards.kind,
            "model": self.model,
            "recipe": asdict(recipe),
            "shards": self.shards.settings,
            "fold": fold,
            "official_split": self.official_split,
            "gpu_recipe": self.gpu_recipe,
            "init": digest(self.start.header) if self.start else None,
            "data_digest": digest(photos),
            "labels_digest": digest([sample.checksum for sample in (*split.train, *split.val)]),
        }

    def _announce(self, split: PhotoSplit, trainer: Trainer) -> None:
        say = self.reporter.say
        say(
            f"{trainer.run}: {self.model} on {self.device}, {len(split.train)} training and "
            f"{len(split.val)} validation photos, from step {trainer.step} of {trainer.schedule.steps}"
        )
        if split.left_out:
            names = [sample.name for sample in split.left_out]
            say(f"Left out, as copies of photos in another split: {some_of(names, 10)}")
        if not split.val:
            say("There is nothing to validate on, so the last weights are kept.")
        if (self.limits.max_steps or 0) > trainer.schedule.steps:
            say("The schedule ends before --max-steps. For a longer one, start a run with --steps.")
