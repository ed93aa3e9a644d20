"""`cli export`. Heavy imports wait inside the command, so --help is quick."""

from pathlib import Path

import click

from gtbuild.files import OutputFolder
from gtbuild_cli.trainer_options import REPORTER, RUN, require_extra, require_train_extra

ONNX_EXTRA = ("onnx", "onnxruntime", "onnxscript")


@click.command()
@click.argument("run", type=RUN)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="model.onnx",
    show_default=True,
    help="The file to write.",
)
def export(run: Path, out: Path) -> None:
    """Write RUN's model as an ONNX file, which counts without torch.

    RUN is a single-view run's folder, a model file, or `pretrained`.
    """
    if out.suffix.lower() != ".onnx":
        raise click.BadParameter("give a file name that ends in .onnx.", param_hint="--out")
    folder = OutputFolder(out.parent, [run] if run.is_file() else [])
    folder.check([out.name])
    require_train_extra()
    require_extra("onnx", ONNX_EXTRA)
    from gtbuild_models.single_view.onnx_export import export_onnx

    folder.write(out.name, export_onnx(run))
    REPORTER.say(f"Wrote {click.format_filename(out)}")
