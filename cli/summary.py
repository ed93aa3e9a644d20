"""The closing summary of a ground-truth command."""

from collections.abc import Iterator
from dataclasses import replace

from gtbuild.errors import some_of
from gtbuild.jobs.build import Build
from gtbuild.jobs.report import Report
from gtbuild.manifest import SCALE_MAPS, SPLITS
from gtbuild.options import Options
from gtbuild.shards.schema import Counted

_MOST_LINES = 20
_MOST_EXCLUDES = 200  # A longer command is no help.
_NOTES = {
    Counted.MOVED: "points moved inside, from up to 2 px outside",
    Counted.DROPPED: "points dropped, further outside their image",
    Counted.DUPLICATES: "duplicate points, which all count",
    Counted.POOR_FITS: "ordered pairs with a median error over 2% of the width",
    Counted.COUNT_DIFFERS: "frames whose official count is not the number of people seen",
    Counted.EMPTY_BOXES: "boxes of size zero, sized from their neighbours",
}
_PAIRS = {
    Counted.DEGENERATE_PAIRS: "degenerate",
    Counted.FITTED_PAIRS: "fitted",
    Counted.PAIRS_WITHOUT_OVERLAP: "no overlap",
    Counted.PAIRS_WITH_TOO_FEW_HEADS: "too few pairs",
}


def summary_lines(build: Build, task: tuple[int, int]) -> Iterator[str]:
    job = build.job
    report = build.report
    yield _headline(build, task)
    if job.builder.kind == SCALE_MAPS and report.tally[Counted.HEADS]:
        yield f"  Bands: {_band_shares(report, job.builder.settings['band_edges'])}"
    pairs = [f"{report.tally[what]:,} {meaning}" for what, meaning in _PAIRS.items() if report.tally[what]]
    if pairs:
        yield f"  Ordered pairs of views: {', '.join(pairs)}"
    for what, meaning in _NOTES.items():
        if report.tally[what]:
            worst = report.worst[what]
            yield f"  {report.tally[what]:,} {meaning} (most in {worst.name}: {worst.amount:,})"
    copies = report.copies_across_splits()
    if copies:
        yield f"  {len(copies):,} photos are in two splits:"
        yield from _capped([f"    {some_of(group)}" for group in copies])
    for reason, names in job.skipped.by_reason.items():
        yield f"  Skipped {len(names):,} {reason}: {some_of(names)}"
    if job.excluded:
        yield f"  Excluded {len(job.excluded):,}: {some_of(job.excluded)}"
    yield from (f"  {remark}" for remark in job.remarks)
    yield from _capped([f"  {remark}" for remark in sorted(report.remarks)])
    yield f"Shards: {build.folder}"


def failure_message(build: Build, options: Options) -> str:
    failures = build.report.failures
    lines = [
        f"{len(failures):,} could not be built, so the set is incomplete; the others are finished.",
        *_capped([f"  {message}" for message in sorted(set(failures.values()))]),
        "Fix the files and run the same command again.",
    ]
    failed_samples = sorted(
        unit.name for unit in build.job.units if unit.name in failures and not unit.is_scene
    )
    if 0 < len(failed_samples) <= _MOST_EXCLUDES:
        command = replace(options, exclude=(*options.exclude, *failed_samples)).command_line(build.folder)
        if build.overwrite:
            command += " --overwrite"
        lines += ["Or complete the set without them:", f"  {command}"]
    return "\n".join(lines)


def _headline(build: Build, task: tuple[int, int]) -> str:
    report = build.report
    task_number, task_count = task
    title = build.job.builder.settings["dataset"]
    if task_count > 1:
        title += f", task {task_number}/{task_count}"
    noun = "images" if build.job.builder.kind == SCALE_MAPS else "frames"
    splits = ", ".join(f"{report.splits[split]:,} {split}" for split in SPLITS if report.splits[split])
    heads = report.tally[Counted.HEADS]
    line = f"{title}: {report.splits.total():,} {noun} ({splits or 'none'}), {heads:,} heads"
    return line if build.to_build else f"{line}; nothing was left to do"


def _band_shares(report: Report, band_edges: list[float] | None) -> str:
    names = ["smallest quarter", "second", "third", "largest"]
    if band_edges:
        low, middle, high = (f"{edge:g}" for edge in band_edges)
        names = [f"under {low} px", f"{low}-{middle}", f"{middle}-{high}", f"{high} and over"]
    heads = report.tally[Counted.HEADS]
    return ", ".join(
        f"{name}: {report.tally[Counted.of_band(band)] / heads:.0%}" for band, name in enumerate(names)
    )


def _capped(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return lines if rest <= 0 else [*lines[:_MOST_LINES], f"  ... and {rest:,} more"]
