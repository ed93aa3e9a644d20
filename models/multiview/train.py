"""Training WSCF-MVCC, stage by stage. Each stage is a run of the one loop, in a folder of its own."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from gtbuild.shards.schema import digest
from gtbuild_models import run_folder
from gtbuild_models.backbone import RANDOM_WEIGHTS
from gtbuild_models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from gtbuild_models.device import keep_freed_memory
from gtbuild_models.loop import Trainer
from gtbuild_models.metrics import best_factor
from gtbuild_models.multiview.cameras import KnownCameras
from gtbuild_models.multiview.counter_stage import CounterStage
from gtbuild_models.multiview.frame_maps import FrameMaps
from gtbuild_models.multiview.frozen import FrozenCounter
from gtbuild_models.multiview.fusion_stage import FusionStage, JointStage
from gtbuild_models.multiview.homography_stage import HomographyStage
from gtbuild_models.multiview.network import SceneNetwork
from gtbuild_models.multiview.recipe import AUTO, WEAK, SceneRecipe
from gtbuild_models.multiview.splits import FrameSplit, choose_frames, moments_of
from gtbuild_models.multiview.stage import Setup
from gtbuild_models.request import Request
from gtbuild_models.resnet import ResNet
from gtbuild_models.task import Task
from gtbuild_models.weights import load_exactly

# Of the time that is left when a stage begins, so that `--max-minutes` always ends with a whole model.
TIME_SHARES = {"homography": 0.3, "counter": 0.8, "fusion": 0.9, "joint": 0.9}
MAX_FITTED_FRAMES = 500


@dataclass
class SceneTraining(Request):
    recipe: SceneRecipe
    frozen: FrozenCounter | None = None

    def run(self, run: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yields each stage's folder and its model's scores."""
        self.check_shareable(batch_size=self.recipe.batch_size, frames_per_step=self.recipe.frames_per_step)
        split = choose_frames(self.shards, self.recipe.val_share)
        if self.recipe.homography == AUTO:
            self.recipe = replace(self.recipe, homography="rays" if split.fixed_rig else "matches")
        if self.frozen and self.frozen.nearness_power < self.recipe.nearness_power:
            self.recipe = replace(self.recipe, nearness_power=self.frozen.nearness_power)
        settings, setup = (
            self._settings(split),
            Setup(split, self.recipe, self.device, self.workers, self.team),
        )
        network = self._network(settings["counter"], run)
        keep_freed_memory()
        with self.claim(run, settings):
            self.reporter.say(
                f"{run}: {self.model} on {self.device}, {len(split.train)} training and {len(split.val)} "
                f"validation frames; counter {settings['counter']}, homographies by {self.recipe.homography}"
            )
            maps_of, trained = FrameMaps(network, self.device), dict[str, int]()
            for stage, task in self._stages(network, setup, maps_of).items():
                after = dict(trained) if isinstance(task, FusionStage | JointStage) else {}
                result = self._train(task, run / stage, settings | {"stage": stage, "after": after})
                trained[stage] = result["trained_steps"]
                yield run / stage, result
            if self.team.leads:
                maps_of = FrameMaps(network, self.device) if "joint" in trained else maps_of
                constant = _fitted_constant(setup, trained["fusion"], maps_of)
                self._publish(
                    run, network, split, {"settings": settings, "steps": trained, "constant": constant}
                )

    def _settings(self, split: FrameSplit) -> dict[str, Any]:
        """All that must stay the same for a run to go on."""
        return {
            "kind": self.shards.kind,
            "model": self.model,
            "counter": self.frozen.name if self.frozen else self.recipe.backbone,
            "frozen_counter": self.frozen and self.frozen.digest,
            "recipe": asdict(self.recipe),
            "shards": self.shards.settings,
            "data_digest": digest(
                [[f.checksums for f in moments_of(part)] for part in (split.train, split.val)]
            ),
        }

    def _network(self, counter: str, run: Path) -> SceneNetwork:
        torch.manual_seed(self.recipe.seed)
        network = SceneNetwork(counter, self.recipe)
        weights, own = self.recipe.backbone_weights, self.recipe.homography_weights
        if own == AUTO and (
            self.frozen or weights == RANDOM_WEIGHTS or isinstance(network.counter.backbone, ResNet)
        ):
            own = weights
        starts = {"homography": (network.homography, own), "counter": (network.counter, weights)}
        if self.frozen:
            load_exactly(
                starts.pop("counter")[0].requires_grad_(False), self.frozen.weights, self.frozen.path
            )
        for stage, (part, source) in starts.items():
            source = part.backbone.hub_name if source == AUTO else source
            part.start_from(source, self.recipe.frozen_blocks, (run / stage / run_folder.STATE).exists())
        self.device.place(network.eval())
        return network

    def _stages(self, network: SceneNetwork, setup: Setup, maps_of: FrameMaps) -> dict[str, Task]:
        stages: dict[str, Task] = {"homography": HomographyStage(network.homography, setup)}
        if not self.frozen:
            stages["counter"] = CounterStage(network.counter, setup, weak=self.model == WEAK)
        first = [(task, getattr(self.recipe, f"{name}_weight")) for name, task in stages.items()]
        stages["fusion"] = FusionStage(network, setup, maps_of)
        return stages | ({"joint": JointStage(network, setup, first)} if self.recipe.joint_steps else {})

    def _train(self, task: Task, folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
        """Train or go on, and leave the chosen weights in the task's network."""
        stage, after = settings["stage"], settings["after"]
        if self.team.leads and run_folder.saved_settings(folder).get("after", after) != after:
            self.reporter.say(f"{folder}: starts again, since the stages before it have trained on.")
            run_folder.discard(folder)
        with self.claim(folder, settings):
            self.team.wait()
            schedule = self.recipe.schedule(stage)
            trainer = Trainer(task, schedule, self.device, folder, {"settings": settings}, self.team)
            self.reporter.say(f"{folder}: from step {trainer.step} of {schedule.steps}")
            result = trainer.fit(self.limits.share(TIME_SHARES[stage]), self.reporter)
        self.team.wait()
        task.network.eval().load_state_dict(load_checkpoint(folder / run_folder.MODEL).groups["model"])
        return result

    def _publish(self, run: Path, network: SceneNetwork, split: FrameSplit, facts: dict[str, Any]) -> None:
        cameras = KnownCameras.of(split.train)
        samples = {
            name: {frame.frame_name: frame.fingerprint for frame in moments_of(part)}
            for name, part in (("train", split.train), ("val", split.val))
        }
        seen = (
            self.frozen.trained_on | (self.frozen.validated_on - {*samples["val"].values()})
            if self.frozen
            else ()
        )
        header = facts | {
            "fp32": self.device.dtype == torch.float32,
            "cameras": cameras.names,
            "samples": samples,
            "seen_by_counter": sorted(seen),
        }
        groups = {"model": network.state_dict(), "cameras": cameras.tensors}
        save_checkpoint(run / run_folder.MODEL, Checkpoint(header, groups))


def _fitted_constant(setup: Setup, fusion_steps: int, maps_of: FrameMaps) -> float:
    """The baseline's factor, from frames that the fusion has drawn: their maps are mostly still at hand."""
    draws = setup.draws(setup.recipe.frames_per_step)
    turns = range(min(fusion_steps * draws.per_step, len(draws.frames), MAX_FITTED_FRAMES))
    sums, counts = [], []
    for frame in map(draws.of_turn, turns):
        sums.append(sum(maps.density.sum().item() for maps in maps_of(frame)))
        counts.append(frame.count)
    return best_factor(sums, counts)
