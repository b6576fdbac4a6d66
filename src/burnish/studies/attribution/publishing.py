"""The files that a study writes: in its own folder, and in each Run that it studied."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from burnish.api.report import write_report
from burnish.core.attribution import ATTRIBUTION, Attribution
from burnish.core.errors import BurnishError, UsageError
from burnish.report import units
from burnish.report.html.sections.attribution import study_page
from burnish.runs import disk, strict_json
from burnish.runs.attribution import read_attribution
from burnish.runs.run import REPORT
from burnish.studies.attribution.policy import POLICY, policy_text


def publish(study: Attribution, out: Path, runs: Sequence[Path]) -> Attribution:
    """A Run that cannot be written to costs the study only a note."""
    if study.status != "done" and len(study.families) < (earlier := _programs_in(out)):
        kept = f"The files in {out} keep the earlier findings, on {units.counted(earlier, 'Program')}."
        return dataclasses.replace(study, notes=(*study.notes, kept))
    text = strict_json.dumps(study, indent=1) + "\n"
    policy = {out / POLICY: policy_text(study.policy)} if study.families else {}
    disk.write_atomically({out / ATTRIBUTION: text, **policy})
    write_study_page(study, out)
    notes = list(study.notes)
    for run in runs if study.families else ():
        try:
            disk.write_atomically({run / ATTRIBUTION: text})
            write_report(run)
        except BurnishError as error:
            notes.append(f"The report of {run.name} lacks this study. {error}")
    return dataclasses.replace(study, notes=tuple(notes))


def write_study_page(study: Attribution, out: Path) -> Path:
    disk.write_atomically({out / REPORT: study_page(study)})
    return out / REPORT


def _programs_in(out: Path) -> int:
    with contextlib.suppress(UsageError):
        if earlier := read_attribution(out):
            return len(earlier.families)
    return 0
