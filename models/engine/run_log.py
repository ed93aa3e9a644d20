"""A run's history as TensorBoard events, a CSV file and a plot."""

from pathlib import Path

from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter

from gtbuild.files import write_atomically
from gtbuild_models.engine import run_folder
from gtbuild_models.engine.plots import figure_bytes, marker_for, set_title
from gtbuild_models.engine.reporting import csv_bytes

# The title of each plot, and how the names of its curves begin.
_PLOTS = {"training loss": ("loss",), "validation error": ("val_mae", "val_rmse", "val_game", "val_error")}


class RunLog:
    """Rows of numbers by step. `rows` come from the checkpoint, so lost steps leave no trace."""

    def __init__(self, run: Path, rows: list[dict[str, float]], step: int, writes: bool, title: str) -> None:
        self.run = run
        self.rows = rows
        self.title = title
        self.board = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1) if writes else None

    def add(self, step: int, values: dict[str, float]) -> None:
        if not self.rows or self.rows[-1]["step"] != step:
            self.rows.append({"step": step})
        self.rows[-1].update(values)
        if self.board:
            for name, value in values.items():
                self.board.add_scalar(name, value, step)
            self.board.flush()

    def write(self) -> None:
        write_atomically(self.run / run_folder.LOG, csv_bytes(self.rows), durable=False)
        figure = Figure(figsize=(10, 4), layout="constrained")
        set_title(figure, self.title)
        for axes, (title, prefixes) in zip(figure.subplots(1, 2, sharex=True), _PLOTS.items(), strict=True):
            for name in sorted({name for row in self.rows for name in row if name.startswith(prefixes)}):
                curve = {row["step"]: row[name] for row in self.rows if name in row}
                axes.plot(curve.keys(), curve.values(), label=name, marker=marker_for(len(curve)))
                axes.legend()
            axes.set(title=title, xlabel="step", ylim=(0, None))
        write_atomically(self.run / run_folder.CURVES, figure_bytes(figure), durable=False)

    def close(self) -> None:
        if self.board:
            self.board.close()
