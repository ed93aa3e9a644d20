"""Training WSCF-MVCC, stage by stage. Each stage is a run of the one loop, in a folder of its own."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from gtbuild.files import digest
from gtbuild_models.data.splits import FrameSplit, choose_frames, moments_of
from gtbuild_models.engine import run_folder
from gtbuild_models.engine.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from gtbuild_models.engine.recipe import AUTO, RANDOM_WEIGHTS
from gtbuild_models.engine.request import TrainingRequest
from gtbuild_models.engine.weights import load_exactly
from gtbuild_models.loop import Trainer
from gtbuild_models.metrics import best_factor
from gtbuild_models.multiview.cameras import KnownCameras
from gtbuild_models.multiview.counter_stage import CounterStage
from gtbuild_models.multiview.fusion_stage import FusionStage, JointStage
from gtbuild_models.multiview.given_counter import GivenCounter
from gtbuild_models.multiview.homography_stage import HomographyStage
from gtbuild_models.multiview.network import MapCache, SceneNetwork
from gtbuild_models.multiview.recipe import DEFAULT_COUNTER, WEAK, MultiViewRecipe
from gtbuild_models.multiview.stage import StageSetup
from gtbuild_models.networks import NETWORKS
from gtbuild_models.task import Task

# Of the time that is left when a stage begins, so that `--max-minutes` always ends with a whole model.
TIME_SHARES = {"homography": 0.3, "counter": 0.8, "fusion": 0.7, "joint": 0.8}
MAX_FITTED_FRAMES = 500


@dataclass
class MultiViewTraining(TrainingRequest):
    recipe: MultiViewRecipe
    given: GivenCounter | None = None

    def run(self, out: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yields each stage's folder and its model's scores."""
        recipe = self.recipe
        self.set_up(recipe.seed, batch_size=recipe.batch_size, frames_per_step=recipe.frames_per_step)
        split = choose_frames(self.shards, recipe.val_share)
        if recipe.homography == AUTO:
            recipe = replace(recipe, homography="rays" if split.fixed_rig else "matches")
        if self.given:
            recipe = replace(recipe, nearness_power=min(recipe.nearness_power, self.given.nearness_power))
        setup = StageSetup(split, recipe, self.device, self.workers, self.processes)
        settings = self._settings(recipe, split)
        network = self._first_network(settings, out)
        cache = MapCache(network, self.device)
        with self.claim(out, settings):
            self.reporter.say(
                f"{out}: {self.model} on {self.device}, {len(split.train)} training and {len(split.val)} "
                f"validation frames; counter {settings['counter']}, homographies by {recipe.homography}"
            )
            steps: dict[str, int] = {}
            header: dict[str, Any] = {"settings": settings, "steps": steps}
            for stage, task in self._stages(network, setup, cache).items():
                builds_on = dict(steps) if stage in ("fusion", "joint") else {}
                result = self._train(task, out / stage, settings | {"stage": stage, "after": builds_on})
                steps[stage] = result["trained_steps"]
                if steps[stage] < result["steps"]:
                    header[run_folder.STOPPED_AT] = steps
                yield out / stage, result
            if "joint" in steps:  # It has changed the networks whose maps are cached.
                cache = MapCache(network, self.device)
            if self.processes.is_rank_zero:
                constant = _fit_constant(setup, steps["fusion"], cache)
                self._save(out, network, split, header | {"constant": constant})

    def _settings(self, recipe: MultiViewRecipe, split: FrameSplit) -> dict[str, Any]:
        """All that must stay the same for a run to go on."""
        if self.given:
            counter = {"counter": self.given.name, "counter_backbone": self.given.backbone}
        elif recipe.backbone in NETWORKS:
            counter = {"counter": recipe.backbone, "counter_backbone": AUTO}
        else:  # The name of a timm model, which gets the default counter's decoder.
            counter = {"counter": DEFAULT_COUNTER, "counter_backbone": recipe.backbone}
        checksums = [[frame.checksums for frame in moments_of(part)] for part in (split.train, split.val)]
        return {
            "kind": self.shards.kind,
            "model": self.model,
            **counter,
            "frozen_counter": self.given.digest() if self.given and self.given.frozen else None,
            "init": self.given.digest() if self.given and not self.given.frozen else None,
            "recipe": asdict(recipe),
            "shards": self.shards.settings,
            "data_digest": digest(checksums),
        }

    def _first_network(self, settings: dict[str, Any], out: Path) -> SceneNetwork:
        """The network with its pretrained and given weights."""
        recipe = self.recipe
        network = SceneNetwork(settings)
        sources = {"homography": recipe.homography_weights, "counter": recipe.backbone_weights}
        same_backbone = network.counter.backbone.name == network.homography.backbone.name
        fits_homography = self.given or same_backbone or recipe.backbone_weights == RANDOM_WEIGHTS
        if recipe.homography_weights == AUTO and fits_homography:
            sources["homography"] = recipe.backbone_weights
        if self.given:
            load_exactly(network.counter, self.given.weights(), self.given.path)
            network.counter.requires_grad_(not self.given.frozen)
            network.counter.backbone.freeze(recipe.frozen_blocks)
            del sources["counter"]
        for stage, source in sources.items():
            resuming = (out / stage / run_folder.STATE).exists()
            getattr(network, stage).start_from(source, recipe.frozen_blocks, resuming)
        self.device.place(network.eval())
        return network

    def _stages(self, network: SceneNetwork, setup: StageSetup, cache: MapCache) -> dict[str, Task]:
        stages: dict[str, Task] = {"homography": HomographyStage(network.homography, setup)}
        if not (self.given and self.given.frozen):
            stages["counter"] = CounterStage(network.counter, setup, weak=self.model == WEAK)
        weighted = [(task, getattr(self.recipe, f"{name}_weight")) for name, task in stages.items()]
        stages["fusion"] = FusionStage(network, setup, cache)
        if self.recipe.joint_steps:
            stages["joint"] = JointStage(network, setup, weighted)
        return stages

    def _train(self, task: Task, folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
        """Train or resume a stage, and leave the chosen weights in the task's network."""
        stage = settings["stage"]
        began_after = run_folder.saved_settings(folder).get("after", settings["after"])
        if self.processes.is_rank_zero and began_after != settings["after"]:
            self.reporter.say(f"{folder}: starts again, since the stages before it have trained on.")
            run_folder.discard(folder)
        with self.claim(folder, settings):
            self.processes.barrier()
            schedule = self.recipe.schedule(stage)
            header = {"settings": settings}
            trainer = Trainer(
                task, schedule, self.device, folder, header, self.processes, self.shards.folder.name
            )
            self.reporter.say(f"{folder}: from step {trainer.step} of {trainer.schedule.steps}")
            result = trainer.fit(self.limits.share(TIME_SHARES[stage]), self.reporter)
        self.processes.barrier()
        task.network.eval().load_state_dict(load_checkpoint(folder / run_folder.MODEL).groups["model"])
        return result

    def _save(self, out: Path, network: SceneNetwork, split: FrameSplit, header: dict[str, Any]) -> None:
        cameras = KnownCameras.of(split.train)
        samples = {
            name: {frame.frame_name: frame.fingerprint for frame in moments_of(part)}
            for name, part in (("train", split.train), ("val", split.val))
        }
        header |= {
            "fp32": self.device.dtype == torch.float32,
            "cameras": cameras.names,
            "samples": samples,
            "seen_by_counter": [],
        }
        if self.given:
            validated_elsewhere = self.given.validated_on - set(samples["val"].values())
            header["seen_by_counter"] = sorted(self.given.trained_on | validated_elsewhere)
            header["photos_of_counter"] = self.given.photos
        groups = {"model": network.state_dict(), "cameras": cameras.tensors}
        save_checkpoint(out / run_folder.MODEL, Checkpoint(header, groups))


def _fit_constant(setup: StageSetup, fusion_steps: int, cache: MapCache) -> float:
    """The baseline's factor, from frames that the fusion has drawn: their maps are mostly still at hand."""
    draws = min(fusion_steps * setup.recipe.frames_per_step, len(setup.split.train), MAX_FITTED_FRAMES)
    pairs = [
        (sum(maps.density.sum().item() for maps in cache(frame.views)), frame.count)
        for frame in map(setup.frame_of_draw, range(draws))
    ]
    sums, counts = zip(*pairs, strict=True)
    return best_factor(sums, counts)
