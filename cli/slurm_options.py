"""The options that describe a Slurm job, for ground truth and for training."""

from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from gtbuild_cli.build_options import stacked

if TYPE_CHECKING:
    from gtbuild.jobs.slurm import Cluster

_CLUSTER_FIELDS = ("partition", "account", "minutes", "memory", "cores", "sbatch")
_NEED_SLURM = (*_CLUSTER_FIELDS, "detach", "jobs", "gpus")

slurm_options = stacked(
    click.option("--slurm", is_flag=True, help="Submit the work to Slurm, and follow it."),
    click.option("--partition", metavar="NAME", help="Slurm: the partition."),
    click.option("--account", metavar="NAME", help="Slurm: the account."),
    click.option(
        "--time",
        "minutes",
        type=click.IntRange(1),
        default=60,
        show_default=True,
        help="Slurm: minutes per job.",
    ),
    click.option("--mem", "memory", metavar="SIZE", help="Slurm: memory per job, such as 8G."),
    click.option(
        "--cores", type=click.IntRange(1), default=1, show_default=True, help="Slurm: cores per job."
    ),
    click.option("--sbatch", metavar="KEY=VALUE", multiple=True, help="Slurm: any other option of sbatch."),
    click.option("--detach", is_flag=True, help="Slurm: submit and return."),
)


def take_cluster(arguments: dict[str, Any]) -> Cluster | None:
    """Remove the job's options from a command's arguments. None means: run here."""
    values = {name: arguments.pop(name) for name in _CLUSTER_FIELDS}
    if arguments.pop("slurm"):
        from gtbuild.jobs.slurm import Cluster

        return Cluster(**values)
    for option in _given_options():
        if option.name in _NEED_SLURM:
            raise click.UsageError(f"{option.opts[0]} needs --slurm")
    return None


def other_arguments() -> list[str]:
    """The options that the command was given, less those for Slurm."""
    words = []
    for option in _given_options():
        if option.name not in ("slurm", *_NEED_SLURM):
            value = click.get_current_context().params[option.name or ""]
            for each in value if option.multiple else [value]:
                words.append(option.opts[0] if each is True else f"{option.opts[0]}={each}")
    return words


def _given_options() -> list[click.Parameter]:
    context = click.get_current_context()
    return [
        option
        for option in context.command.params
        if context.get_parameter_source(option.name or "") == ParameterSource.COMMANDLINE
    ]
