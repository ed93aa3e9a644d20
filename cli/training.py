"""The `cli` command, and `cli train`. Heavy imports wait inside the commands, so --help is quick."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gtbuild.errors import GtbuildError
from gtbuild_cli.console import Commands
from gtbuild_cli.evaluating import compare, evaluate
from gtbuild_cli.exporting import export
from gtbuild_cli.predicting import predict
from gtbuild_cli.slurm_options import other_arguments, slurm_options, take_cluster
from gtbuild_cli.trainer_options import (
    EXISTING,
    PATH,
    REPORTER,
    RUN,
    device_option,
    open_data,
    refuse_options,
    require_train_extra,
)
from gtbuild_models.engine.limits import Limits
from gtbuild_models.engine.recipe import AUTO
from gtbuild_models.engine.reporting import Reporter
from gtbuild_models.single_view.recipe import DEFAULT_MODEL, RECIPES, recipe_for

if TYPE_CHECKING:
    from gtbuild.jobs.slurm import Cluster
    from gtbuild_models.engine.device import Device

MULTI_VIEW_MODELS = ("wscf-mvcc", "wscf-mvcc-s")


@click.group(cls=Commands, commands=[evaluate, compare, export, predict])
def main() -> None:
    """Train, evaluate and run crowd counters on shards from `gtbuild`."""


@main.command()
@click.option(
    "--data",
    type=PATH,
    multiple=True,
    help="A folder of shards. Repeat it to train on several single-view sets. "
    "[default: the only one in ./shards]",
)
@click.option("--out", type=PATH, help="The run's folder. [default: runs/SHARDS-MODEL]")
@click.option(
    "--model",
    type=str.lower,
    help="Single-view: mbttbf-scfb, sizenet, sizenet-small, csrnet, vgg7, resnet18, dm-count, cltr, or a "
    "row of MBTTBF-SCFB's ablation: baseline, fuse-a, fuse-c, bt, tb, bttb, mbttb, mbttbf-scfb-ns. "
    "Multi-view: wscf-mvcc, or wscf-mvcc-s, whose counter learns from counts alone. "
    "[default: the first that fits the shards]",
)
@click.option(
    "--backbone",
    metavar="NAME",
    type=str.lower,
    help="A timm model, such as convnext_tiny.fb_in22k. Multi-view: also a whole single-view model.",
)
@click.option("--init", type=RUN, metavar="RUN", help="Fine-tune this run's counter, or `pretrained`.")
@click.option("--counter", type=RUN, metavar="RUN", help="Multi-view: take this run's counter, frozen.")
@click.option(
    "--variant",
    type=click.Choice(["base+dist+seg", "base+dist", "base"], case_sensitive=False),
    help="Multi-view: a row of the paper's Table 3.",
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
    "--max-minutes",
    type=click.FloatRange(0, min_open=True),
    help="End within this time. A new run without --steps shortens its schedule to fit.",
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
    limits = Limits(options["max_steps"], options["max_minutes"])  # Its clock starts here.
    cluster = take_cluster(options)
    require_train_extra()
    from gtbuild.manifest import SCALE_MAPS
    from gtbuild_models.data.joined import JoinedShards
    from gtbuild_models.engine.device import pick_device
    from gtbuild_models.engine.processes import join_processes

    sets = [open_data(folder) for folder in options["data"] or [None]]
    shards = JoinedShards(sets) if len(sets) > 1 else sets[0]
    single_view = shards.kind == SCALE_MAPS
    out_prefix = "+".join(own.folder.name for own in sets)
    model = options["model"] or (
        _default_model(options["init"], options["out"]) if single_view else MULTI_VIEW_MODELS[0]
    )
    out = options["out"] or Path("runs") / f"{out_prefix}-{model}"
    device = pick_device("cpu" if cluster else options["device"], options["fp32"])
    if single_view:
        start_training, limits.fits_schedule = _plan_single_view(model, options, out, device)
    else:
        start_training, limits.fits_schedule = _plan_multi_view(model, options)
    if cluster:  # The options have been checked, so the job will not fail on them after a long wait.
        _train_on_slurm(cluster, options["gpus"], out, options["detach"])
        return
    workers = device.default_workers() if options["workers"] is None else options["workers"]
    with join_processes(device) as processes:
        reporter = REPORTER if processes.is_rank_zero else Reporter()
        training = start_training(shards, model, device, workers, limits, reporter, processes)
        for folder, result in training.run(out):
            if processes.is_rank_zero:
                _print_result(folder, result)


def _default_model(init: Path | None, out: Path | None) -> str:
    """The single-view network when --model is left out. A run that exists goes on as what it is."""
    from gtbuild_models.engine.run_folder import open_model, started_settings

    if init:
        with open_model(init, header_only=True) as start:
            return str(start.header["settings"]["model"])
    started = started_settings(out) if out else {}
    return str(started.get("model", DEFAULT_MODEL))


def _plan_single_view(
    model: str, options: dict[str, Any], out: Path, device: Device
) -> tuple[Callable[..., Any], bool]:
    """Check the options. Returns what starts the training, and whether its length was left to us."""
    from gtbuild_models.counter import Counter
    from gtbuild_models.engine.run_folder import started_settings
    from gtbuild_models.single_view.train import SingleViewTraining

    if model in MULTI_VIEW_MODELS:
        raise GtbuildError(f"{model} needs multi-view shards. Give those of `gtbuild homographies`.")
    refuse_options("single-view shards", {"--counter": options["counter"], "--variant": options["variant"]})
    changes = {name: options[name] for name in ("steps", "seed", "backbone", "backbone_weights")}
    start = Counter.load(options["init"], str(device.where)) if options["init"] else None
    if start:
        settings = start.header["settings"]
        unfit = {
            f"--model {model}": model != settings["model"],
            "--backbone": options["backbone"],
            "--backbone-weights": options["backbone_weights"],
        }
        refuse_options(f"the {settings['model']} that --init gives", unfit)
        changes["backbone"] = settings["recipe"].get("backbone", AUTO)
    gpu_recipe = started_settings(out).get("gpu_recipe", device.is_cuda)
    preset = recipe_for(model, options["recipe"], gpu_recipe, fine_tuning=bool(start))
    recipe = preset.changed(options["config"], **changes)
    split = {name: options[name] for name in ("fold", "official_split")}
    training = partial(SingleViewTraining, recipe=recipe, start=start, gpu_recipe=gpu_recipe, **split)
    return training, not recipe.steps


def _plan_multi_view(model: str, options: dict[str, Any]) -> tuple[Callable[..., Any], bool]:
    from gtbuild_models.multiview import recipe as recipes
    from gtbuild_models.multiview.given_counter import GivenCounter
    from gtbuild_models.multiview.train import MultiViewTraining

    if model not in MULTI_VIEW_MODELS:
        choices = " or ".join(MULTI_VIEW_MODELS)
        raise GtbuildError(f"Multi-view shards train {choices}, not {model!r}. Change --model.")
    unfit = {"--fold": options["fold"], "--official-split": options["official_split"]}
    refuse_options("multi-view shards", unfit)
    given = None
    if options["counter"]:
        unfit = {
            "--backbone": options["backbone"],
            "--init": options["init"],
            f"--model {model}": model == recipes.WEAK,
        }
        refuse_options("a frozen --counter", unfit)
        given = GivenCounter.load(options["counter"], frozen=True)
    elif options["init"]:
        refuse_options("the counter that --init gives", {"--backbone": options["backbone"]})
        given = GivenCounter.load(options["init"], frozen=False)
    changes = {name: options[name] for name in ("seed", "backbone", "backbone_weights", "variant")}
    lengths = {f"{stage}_steps": options["steps"] for stage in recipes.STAGES}
    preset = recipes.recipe_for(model, options["recipe"], fine_tuning=bool(options["init"]))
    recipe = preset.changed(options["config"], **changes, **lengths)
    usual_lengths = all(getattr(recipe, name) == getattr(preset, name) for name in lengths)
    return partial(MultiViewTraining, recipe=recipe, given=given), usual_lengths


def _print_result(folder: Path, result: dict[str, Any]) -> None:
    """`steps` is the schedule's length, `trained_steps` how far it got, and `step` the chosen model's."""
    scores = result["validation"]
    score = f", validation MAE {scores['mae']:.2f}" if "mae" in scores else ""
    click.echo(
        f"{folder}: trained {result['trained_steps']} of {result['steps']} steps; "
        f"the model is that of step {result['step']}{score}"
    )
    if result["trained_steps"] < result["steps"]:
        REPORTER.say(
            f"{folder}: stopped before the end of its schedule. To go on, run the same command again, "
            "with a higher --max-steps if you gave one."
        )


def _train_on_slurm(cluster: Cluster, gpus: int, out: Path, detach: bool) -> None:
    from gtbuild_models.engine.slurm import follow_training, submit_training

    job = submit_training(["-m", "gtbuild_cli.training", "train", *other_arguments()], cluster, gpus, out)
    REPORTER.say(f"Submitted job {job.job_id}; `scancel {job.job_id}` ends it. Its log is {job.paths.stdout}")
    if not detach:
        follow_training(job, REPORTER.say)


if __name__ == "__main__":
    main()
