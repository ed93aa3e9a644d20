"""Training a single-view counter from shards."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from gtbuild.errors import GtbuildError, some_of
from gtbuild.shards.samples import Sample
from gtbuild.shards.schema import digest
from gtbuild_models import run_folder
from gtbuild_models.counter import Counter
from gtbuild_models.crops import Batch, CropRounds, batches
from gtbuild_models.density_network import DensityNetwork
from gtbuild_models.device import Device, keep_freed_memory
from gtbuild_models.loop import Trainer
from gtbuild_models.losses import density_losses
from gtbuild_models.networks import create_network
from gtbuild_models.recipe import Recipe
from gtbuild_models.request import Request
from gtbuild_models.scoring import score_samples, summarise
from gtbuild_models.splits import Split, Subset, choose_split, fingerprints, folds_of
from gtbuild_models.task import StepResult
from gtbuild_models.team import ALONE, Team


@dataclass
class CountingTask:
    network: DensityNetwork
    split: Split
    recipe: Recipe
    device: Device
    workers: int
    team: Team = ALONE
    # Errors of opposite sign cancel in a photo's count, so on a few dozen photos MAE is mostly luck.
    criterion: str = "game1"

    def batches(self, first_step: int) -> Iterator[Batch]:
        rounds = CropRounds(
            self.split.train, self.split.train.shards.settings, self.recipe, self.network.stride
        )
        return batches(rounds, first_step, self.workers, pin=self.device.is_cuda)

    def step(self, batch: Batch) -> StepResult:
        images, bands = (part[self.team.share] for part in batch)
        prediction = self.network(self.device.images(images))
        return density_losses(prediction, self.device.put(bands), self.network.stride, self.recipe)

    def validate(self, network: DensityNetwork) -> dict[str, float]:
        if not self.split.val:
            return {}
        own = Subset[Sample](self.split.val.shards, self.split.val.indices[self.team.share])
        shares = self.team.gather(list(score_samples(Counter(network, self.device, {}), own)))
        scores = summarise([row for rows in shares for row in rows])
        return {name: scores[name] for name in ("mae", "rmse", "bias", "game1", "game3")}


@dataclass
class Training(Request):
    recipe: Recipe
    official_split: bool

    def run_folds(self, out: Path, fold: str | None) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Train without folds, one fold, or "all". Yields each run's folder and its model's scores."""
        if fold is None:
            yield out, self.run(out)
            return
        folds = folds_of(self.shards)
        if not folds:
            raise GtbuildError(f"{self.shards.folder}: this data set has no folds. Leave out --fold.")
        if fold not in ("all", *map(str, folds)):
            raise GtbuildError(f"There is no fold {fold!r}. Choose from: {some_of(folds, len(folds))}, all.")
        for number in folds if fold == "all" else [int(fold)]:
            run = run_folder.fold_folder(out, number)
            yield run, self.run(run, number)
            if fold == "all" and number != folds[-1] and self.team.any(self.limits.reached()):
                self.reporter.say("The time is up. Run the same command again for the other folds.")
                return

    def run(self, run: Path, fold: int | None = None) -> dict[str, Any]:
        self.check_shareable(batch_size=self.recipe.batch_size)
        split = choose_split(self.shards, self.recipe.val_share, fold, self.official_split)
        recipe = self.recipe.for_pixels(
            sum(sample.shape_hw[0] * sample.shape_hw[1] for sample in split.train)
        )
        header: dict[str, Any] = {
            "settings": self._settings(recipe, split, fold),
            "fp32": self.device.dtype == torch.float32,
            "samples": {"train": fingerprints(split.train), "val": fingerprints(split.val)},
        }
        torch.manual_seed(recipe.seed)
        network = create_network(self.model)
        network.start_from(recipe.backbone_weights, recipe.frozen_blocks, (run / run_folder.STATE).exists())
        keep_freed_memory()
        with self.claim(run, header["settings"]):
            task = CountingTask(network, split, recipe, self.device, self.workers, self.team)
            trainer = Trainer(task, recipe, self.device, run, header, self.team)
            self._announce(split, trainer)
            return trainer.fit(self.limits, self.reporter)

    def _settings(self, recipe: Recipe, split: Split, fold: int | None) -> dict[str, Any]:
        """All that must stay the same for a run to go on. Paths are not part of it: data may move."""
        photos = [
            [(s.name, s.fingerprint.hex(), s.count) for s in subset] for subset in (split.train, split.val)
        ]
        return {
            "kind": self.shards.kind,
            "model": self.model,
            "recipe": asdict(recipe),
            "shards": self.shards.settings,
            "fold": fold,
            "official_split": self.official_split,
            "data_digest": digest(photos),
            "labels_digest": digest([sample.checksum for sample in (*split.train, *split.val)]),
        }

    def _announce(self, split: Split, trainer: Trainer) -> None:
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
