"""The closing summary of a ground-truth command."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gtbuild.errors import some_of
from gtbuild.jobs.build import Work
from gtbuild.jobs.report import Report
from gtbuild.manifest import SCALE_MAPS, SPLITS
from gtbuild.options import Options
from gtbuild.shards.schema import SCENE_SPLIT, Json

_MOST_LINES = 20
_NOTES = {
    "moved": "points moved inside, from up to 2 px outside",
    "dropped": "points dropped, further outside their image",
    "duplicates": "duplicate points, which all count",
    "poor fits": "ordered pairs with a median error over 2% of the width",
    "count differs": "frames whose official count is not the number of people seen",
    "empty boxes": "boxes of size zero, sized from their neighbours",
}


def summary_lines(work: Work, out: Path, task: tuple[int, int]) -> Iterator[str]:
    report, settings = work.report, work.job.recipe.settings
    noun = "images" if work.job.recipe.kind == SCALE_MAPS else "frames"
    splits = ", ".join(f"{report.splits[split]:,} {split}" for split in SPLITS if report.splits[split])
    share = f", task {task[0]}/{task[1]}" if task[1] > 1 else ""
    done = "" if work.to_build else "; nothing was left to do"
    yield (
        f"{settings['dataset']}{share}: {report.splits.total():,} {noun} ({splits or 'none'}), "
        f"{report.tally['heads']:,} heads{done}"
    )
    if "bands" in settings and report.tally["heads"]:
        yield f"  Bands: {_band_shares(report, settings)}"
    if pairs := [
        f"{n:,} {what.removeprefix('pairs ').lower().replace('_', ' ')}"
        for what, n in sorted(report.tally.items())
        if what.startswith("pairs ")
    ]:
        yield f"  Ordered pairs of views: {', '.join(pairs)}"
    for what, meaning in _NOTES.items():
        if report.tally[what]:
            most, name = report.worst[what]
            yield f"  {report.tally[what]:,} {meaning} (most in {name}: {most:,})"
    if copies := report.copies_across_splits():
        yield f"  {len(copies):,} photos are in two splits:"
        yield from _capped([f"    {some_of(group)}" for group in copies])
    for reason, names in work.job.skipped.by_reason.items():
        yield f"  Skipped {len(names):,} {reason}: {some_of(names)}"
    if work.job.excluded:
        yield f"  Excluded {len(work.job.excluded):,}: {some_of(work.job.excluded)}"
    yield from (f"  {remark}" for remark in work.job.remarks)
    yield from _capped([f"  {remark}" for remark in sorted(report.remarks)])
    yield f"Shards: {out}"


def failure_message(work: Work, options: Options, out: Path) -> str:
    report, samples = work.report, {unit.name for unit in work.job.units if unit.split != SCENE_SPLIT}
    failed = sorted(samples & report.failures.keys())
    lines = [
        f"{len(report.failures):,} could not be built, so the set is incomplete; the others are finished."
    ]
    lines += _capped([f"  {message}" for message in sorted(set(report.failures.values()))])
    lines.append("Fix the files and run the same command again.")
    if 0 < len(failed) <= 10 * _MOST_LINES:
        without = replace(options, exclude=(*options.exclude, *failed))
        lines += ["Or complete the set without them:", f"  {without.command_line(out)}"]
    return "\n".join(lines)


def _band_shares(report: Report, settings: Json) -> str:
    names = ["smallest quarter", "second", "third", "largest"]
    if settings["band_edges"]:
        a, b, c = (f"{edge:g}" for edge in settings["band_edges"])
        names = [f"under {a} px", f"{a}-{b}", f"{b}-{c}", f"{c} and over"]
    shares = (report.tally[f"band {band}"] / report.tally["heads"] for band in range(len(names)))
    return ", ".join(f"{name}: {share:.0%}" for name, share in zip(names, shares, strict=True))


def _capped(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return lines if rest <= 0 else [*lines[:_MOST_LINES], f"  ... and {rest:,} more"]
