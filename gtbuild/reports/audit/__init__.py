"""Looking for faults in a data set before anything is trained on it."""

import json
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import jinja2

from gtbuild.files import OutputFolder
from gtbuild.options import Options, set_name
from gtbuild.pipelines.make_job import make_job
from gtbuild.reports.audit.findings import findings
from gtbuild.reports.audit.survey import survey
from gtbuild.reports.audit.thumbnails import thumbnails
from gtbuild.shards.schema import Json

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
_START_OF_AN_AUDIT = re.compile(
    rb'<!doctype html>.*<title>Audit of |{\n "dataset": [^\n]*\n "samples": \d+,\n "splits"',
    re.DOTALL | re.IGNORECASE,
)


def write_audit(options: Options, out: Path, workers: int | None, progress: Progress) -> list[str]:
    """Write the page and the JSON, and return the lines of a summary."""
    with tempfile.TemporaryDirectory() as scratch:  # Where a demo is drawn.
        job = make_job(options, Path(scratch))
        stem = f"audit-{set_name(options, job.manifest)}"
        folder = OutputFolder(out, recognise=_looks_like_an_audit)
        folder.check([f"{stem}.html", f"{stem}.json"])
        with progress("Auditing", len(job.units) - len(job.excluded)) as advance:
            found = findings(job, survey(job, workers, advance))
        figures = thumbnails(job, found)

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    templates.filters["number"] = "{:,}".format
    totals = dict(_totals(found))
    page = templates.get_template("page.html").render(found=found, figures=figures, totals=totals)
    html_path = folder.write(f"{stem}.html", page.encode(errors="backslashreplace"))
    json_path = folder.write(f"{stem}.json", json.dumps(found, indent=1).encode())
    return [
        f"{found['dataset']}: {found['samples']:,} samples, {found['heads']:,} heads",
        *(f"  {amount:,} {what}" for what, amount in totals.items()),
        f"Page: {html_path}",
        f"JSON: {json_path}",
    ]


def _looks_like_an_audit(path: Path) -> bool:
    return bool(_START_OF_AN_AUDIT.match(path.read_bytes()))


def _totals(found: Json) -> Iterator[tuple[str, int]]:
    if "suspect_ids" in found:
        yield "suspect pairs of heads", len(found["suspect_ids"])
        yield "badly fitting camera pairs", len(found["poor_camera_pairs"])
    else:
        yield "points outside their image", found["outside_points"]["total"]
        yield "duplicate points", found["duplicate_points"]["total"]
        yield "photos in two splits", len(found["copies_across_splits"])
        yield "photos twice in one split", len(found["copies_within_a_split"])
    yield "skipped", sum(map(len, found["skipped"].values()))
    yield "unreadable", len(found["unreadable"])
