"""The files that a study writes: in its own folder, and in each Run that it studied."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from burnish.api.report import write_report
from burnish.core.attribution import ATTRIBUTION, Attribution
from burnish.core.errors import BurnishError
from burnish.report.html.sections.attribution import study_page
from burnish.runs import disk, strict_json
from burnish.runs.run import REPORT
from burnish.studies.attribution.policy import POLICY, policy_text


def publish(study: Attribution, out: Path, runs: Sequence[Path]) -> Attribution:
    """A Run that cannot be written to costs the study only a note."""
    text = strict_json.dumps(study, indent=1) + "\n"
    disk.write_atomically({out / ATTRIBUTION: text, out / POLICY: policy_text(study.policy)})
    disk.write_atomically({out / REPORT: study_page(study)})
    notes = list(study.notes)
    for run in runs if study.families else ():
        try:
            disk.write_atomically({run / ATTRIBUTION: text})
            write_report(run)
        except BurnishError as error:
            notes.append(f"The report of {run.name} lacks this study. {error}")
    return dataclasses.replace(study, notes=tuple(notes))
