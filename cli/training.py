"""The `cli` command, and `cli train`. Heavy imports wait inside the commands, so --help is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gtbuild.errors import GtbuildError
from gtbuild_cli.console import Commands
from gtbuild_cli.counting import evaluate, predict
from gtbuild_cli.slurm_options import other_arguments, slurm_options, take_cluster
from gtbuild_cli.trainer_options import (
    EXISTING,
    PATH,
    REPORTER,
    data_option,
    device_option,
    open_data,
    refuse_options,
    require_train_extra,
)
from gtbuild_models.multiview.recipe import (
    BACKBONES,
    FULL,
    SCENE_RECIPES,
    STAGES,
    VARIANTS,
    WEAK,
    SceneRecipe,
)
from gtbuild_models.recipe import RECIPES, Recipe
from gtbuild_models.reporter import Reporter
from gtbuild_models.stopping import Limits

if TYPE_CHECKING:
    from gtbuild.jobs.slurm import Cluster


@click.group(cls=Commands, commands=[evaluate, predict])
def main() -> None:
    """Train, evaluate and run crowd counters on shards from `gtbuild`."""


@main.command()
@data_option
@click.option("--out", type=PATH, help="The run's folder. [default: runs/SHARDS-MODEL]")
@click.option(
    "--model",
    help="Single-view: mbttbf-scfb, csrnet, or a row of the paper's ablation: baseline, fuse-a, fuse-c, bt, "
    f"tb, bttb, mbttb, mbttbf-scfb-ns. Multi-view: {FULL}, or {WEAK}, whose counter learns from counts "
    "alone. [default: the first that fits the shards]",
)
@click.option("--backbone", type=click.Choice(BACKBONES, False), help="Multi-view: the single-view counter.")
@click.option("--counter", type=EXISTING, metavar="RUN", help="Multi-view: take this run's counter, frozen.")
@click.option(
    "--variant", type=click.Choice(VARIANTS, False), help="Multi-view: a row of the paper's Table 3."
)
@click.option("--recipe", type=click.Choice(list(RECIPES)), default="default", show_default=True)
@click.option("--config", type=EXISTING, help="A TOML file of changes to the recipe.")
@click.option("--steps", type=click.IntRange(1), help="The length of the schedule, or of each stage.")
@click.option("--seed", type=click.IntRange(0), help="[default: 0]")
@click.option(
    "--backbone-weights", help="A hub name, a file, or `none` for a random start. [default: ImageNet's]"
)
@click.option(
    "--max-steps",
    type=click.IntRange(1),
    help="Stop the run, or each stage, at this step, with a usable model.",
)
@click.option(
    "--max-minutes", type=click.FloatRange(0, min_open=True), help="Stop after this long, likewise."
)
@click.option("--fold", metavar="K|all", help="Cross-validate: hold out fold K (from 0), in OUT/fold-K.")
@click.option("--official-split", is_flag=True, help="Also train on copies of test photos, as papers do.")
@device_option
@click.option("--fp32", is_flag=True, help="Train without mixed precision.")
@click.option(
    "--workers", type=click.IntRange(0), help="Loader processes. [default: 0 on a CPU, else up to 8]"
)
@slurm_options
@click.option(
    "--gpus", type=click.IntRange(0), default=1, show_default=True, help="Slurm: GPUs, on one node."
)
def train(**options: Any) -> None:
    """Train a counter. The same command again goes on from the last checkpoint."""
    cluster = take_cluster(options)
    require_train_extra()
    from gtbuild.manifest import SCALE_MAPS

    limits, shards = Limits(options["max_steps"], options["max_minutes"]), open_data(options["data"])
    single = shards.kind == SCALE_MAPS
    model = (options["model"] or ("mbttbf-scfb" if single else FULL)).lower()
    recipe = (_single_view_recipe if single else _multi_view_recipe)(model, options)
    out = options["out"] or Path("runs") / f"{shards.folder.name}-{model}"
    if cluster:
        _train_on_slurm(cluster, options["gpus"], out, options["detach"])
        return
    from gtbuild_models.device import default_workers, pick_device
    from gtbuild_models.multiview.frozen import FrozenCounter
    from gtbuild_models.multiview.train import SceneTraining
    from gtbuild_models.team import joined_team, own_device
    from gtbuild_models.train import Training

    device, workers = pick_device(own_device(options["device"]), options["fp32"]), options["workers"]
    if workers is None:
        workers = default_workers() if device.is_cuda else 0
    with joined_team(device) as team:
        reporter = REPORTER if team.leads else Reporter()
        request = (shards, model, device, workers, limits, reporter, team)
        if isinstance(recipe, Recipe):
            results = Training(*request, recipe, options["official_split"]).run_folds(out, options["fold"])
        else:
            frozen = options["counter"] and FrozenCounter.load(options["counter"])
            results = SceneTraining(*request, recipe, frozen).run(out)
        for run, result in results:
            scores = result["validation"]
            score = f", validation MAE {scores['mae']:.2f}" if "mae" in scores else ""
            if team.leads:
                click.echo(
                    f"{run}: trained {result['trained_steps']} of {result['steps']} steps; "
                    f"the model is that of step {result['step']}{score}"
                )


def _single_view_recipe(model: str, options: dict[str, Any]) -> Recipe:
    if model in SCENE_RECIPES:
        raise GtbuildError(f"{model} needs multi-view shards. Give those of `gtbuild homographies`.")
    refuse_options("single-view shards", {f"--{n}": options[n] for n in ("backbone", "counter", "variant")})
    changes = {name: options[name] for name in ("steps", "seed", "backbone_weights")}
    return RECIPES[options["recipe"]].changed(options["config"], **changes)


def _multi_view_recipe(model: str, options: dict[str, Any]) -> SceneRecipe:
    if model not in SCENE_RECIPES:
        raise GtbuildError(f"Multi-view shards train {FULL} or {WEAK}, not {model!r}. Change --model.")
    refuse_options(
        "multi-view shards", {"--fold": options["fold"], "--official-split": options["official_split"]}
    )
    if options["counter"]:
        refuse_options(
            "a frozen --counter", {"--backbone": options["backbone"], f"--model {WEAK}": model == WEAK}
        )
    changes = {name: options[name] for name in ("seed", "backbone", "backbone_weights", "variant")}
    changes |= {f"{stage}_steps": options["steps"] for stage in STAGES}
    return SCENE_RECIPES[model][options["recipe"]].changed(options["config"], **changes)


def _train_on_slurm(cluster: "Cluster", gpus: int, out: Path, detach: bool) -> None:
    from gtbuild_models.cluster import follow_training, submit_training

    job = submit_training(["-m", "gtbuild_cli.training", "train", *other_arguments()], cluster, gpus, out)
    REPORTER.say(f"Submitted job {job.job_id}; `scancel {job.job_id}` ends it. Its log is {job.paths.stdout}")
    if not detach:
        follow_training(job, REPORTER.say)


if __name__ == "__main__":
    main()
