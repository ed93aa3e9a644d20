"""A comparison as a table, for the terminal, Markdown, LaTeX or a spreadsheet. Names stay text in each."""

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from gtbuild_models.engine.reporting import csv_bytes
from gtbuild_models.evaluation import ALL, how_many, unit_of
from gtbuild_models.scoring.bootstrap import CONFIDENCE, POWERS

Summary = dict[str, Any]  # Of a `Comparison`.

_NONE = "-"
_CAPTION_WIDTH = 110
_DECIMALS = {"mae": 2, "rmse": 2, "nae": 3, "f1": 3}
_COSTS = {"Params (M)": ("parameters", 1e-6), "GFLOPs": ("flops", 1e-9), "ms": ("seconds", 1e3)}
_LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, these two would be arguments of the \\ before it.
    "*": "{*}",
    "]": "{]}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
}


def terminal(summary: Summary) -> str:
    rows = _cells(summary)
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = []
    for name, *cells in rows:
        numbers = map(str.rjust, cells, widths[1:], strict=True)
        lines.append("  ".join([name.ljust(widths[0]), *numbers]))
    return "\n".join([*lines, "", textwrap.fill(_caption(summary), _CAPTION_WIDTH), ""])


def markdown(summary: Summary) -> str:
    header, *rows = _cells(summary)
    rows = [[_markdown_text(name), *cells] for name, *cells in rows]
    rule = [":--", *["--:"] * (len(header) - 1)]
    lines = [f"| {' | '.join(cells)} |" for cells in (header, rule, *rows)]
    return "\n".join([*lines, "", _caption(summary, _markdown_text), ""])


def latex(summary: Summary) -> str:
    header, *rows = (
        [_latex_text(name), *(re.sub(r"-(?=\d)", "$-$", _latex_text(cell)) for cell in cells)]
        for name, *cells in _cells(summary)
    )
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_latex_text(_caption(summary))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(cells) + r" \\" for cells in rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join([*lines, ""])


def spreadsheet(summary: Summary) -> str:
    """Every number in a column of its own."""
    shared = {key: summary[key] for key in ("data", "split", unit_of(summary), "split_size")}
    rows = [
        row | {"sources": "; ".join(row["sources"]), "seeds": len(row["seeds"]) or None}
        for row in summary["rows"]
    ]
    notes = {"notes": " ".join(summary["notes"])}
    return csv_bytes([{"name": row["name"]} | shared | notes | row for row in rows]).decode(errors="replace")


# Each format's function, and the suffix of its file.
FORMATS: dict[str, tuple[Callable[[Summary], str], str]] = {
    "terminal": (terminal, "txt"),
    "markdown": (markdown, "md"),
    "latex": (latex, "tex"),
    "csv": (spreadsheet, "csv"),
}


def _cells(summary: Summary) -> list[list[str]]:
    """The header and the rows, without the columns in which no row has a value."""
    rows = [dict(_row_cells(row)) for row in summary["rows"]]
    titles = [title for title in rows[0] if title == "Model" or any(row[title] != _NONE for row in rows)]
    return [titles, *([row[title] for title in titles] for row in rows)]


def _row_cells(row: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Model", _one_line(row["name"])
    yield "Seeds", str(len(row["seeds"]) or _NONE)
    for score, decimals in _DECIMALS.items():
        numbers = [f"{row[key]:.{decimals}f}" for key in (score, f"{score}_sd") if key in row]
        yield score.upper(), " ± ".join(numbers) or _NONE
    for score in POWERS:
        key = f"{score}_difference"
        cell = (
            f"{row[key]:+.2f} [{row[f'{key}_low']:+.2f}, {row[f'{key}_high']:+.2f}]" if key in row else _NONE
        )
        yield f"Δ{score.upper()}", cell
    for title, (key, factor) in _COSTS.items():
        yield title, _three_digits(row[key] * factor) if key in row else _NONE


def _three_digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _caption(summary: Summary, as_text: Callable[[str], str] = str) -> str:
    """`as_text` is applied to the parts that hold users' names."""
    rows = summary["rows"]
    split = "all splits" if summary["split"] == ALL else f"{summary['split']} split"
    sentences = [f"{as_text(summary['data'])}, {split}, {how_many(summary)} {unit_of(summary)}."]
    if any("mae_sd" in row for row in rows):
        sentences.append("Scores are the mean ± the standard deviation over seeds.")
    if any("f1" in row for row in rows):
        sentences.append("F1 is at 8 px.")
    if any("mae_difference" in row for row in rows):
        sentences.append(
            f"Δ is the difference from the first row, with its {CONFIDENCE:.0%} paired bootstrap interval."
        )
        if any(len(row["sources"]) == 1 for row in rows):
            sentences.append("It leaves out the luck of training for rows with one seed.")
    devices = list(dict.fromkeys(row["device"] for row in rows if "device" in row))
    if devices:
        views, height, width = summary["cost_input"]
        pictures = "one image" if views == 1 else f"{views} views"
        sentences.append(
            f"FLOPs and time are for {pictures} of {width} x {height} px on {' or '.join(devices)}."
        )
    return _one_line(" ".join([*sentences, *map(as_text, summary["notes"])]))


def _one_line(text: str) -> str:
    """Without line breaks, a terminal's control codes, or bytes that are no text."""
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown_text(text: str) -> str:
    """Escape what could start a link, a tag, a formula, emphasis or the next cell, and a heading or list."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@:]|^[-+]|(?<=^\d)[.)]|(?<=www)\.", r"\\\g<0>", text)


def _latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX)).replace("--", "-{}-{}")
