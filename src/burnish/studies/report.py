"""Writes a folder's page again, from the results that lie there."""

import contextlib
import os
from pathlib import Path

from burnish.api.report import write_report
from burnish.core.attribution import ATTRIBUTION
from burnish.core.errors import UsageError
from burnish.runs.attribution import read_attribution
from burnish.runs.run import REPORT, Run
from burnish.studies.attribution.publishing import write_study_page
from burnish.studies.comparison.folder import read_comparison
from burnish.studies.comparison.page import write_comparison_pages
from burnish.studies.folder import COMPARISON, RESULTS, read_stored
from burnish.studies.kernelbench.page import write_samples_page
from burnish.studies.kernelbench.results import Evaluation
from burnish.studies.page import write_suite_page
from burnish.studies.results import Results


def write_any_report(folder: Path) -> Path:
    """Of a Run, a bench or a study of feedback."""
    if not Run.exists(folder):
        if any(os.path.isfile(folder / name) for name in (COMPARISON, RESULTS)):
            return write_bench_report(folder)
        if os.path.isfile(folder / ATTRIBUTION) and (study := read_attribution(folder)):
            return write_study_page(study, folder)
    return write_report(folder)


def write_bench_report(out: Path) -> Path:
    if comparison := read_comparison(out):
        write_comparison_pages(out, comparison)
    elif isinstance(results := _read_either(out / RESULTS), Results):
        _write_missing_reports(out, results)
        write_suite_page(out, results)
    else:
        write_samples_page(out, results)
    return out / REPORT


def _write_missing_reports(out: Path, results: Results) -> None:
    """Older Runs have none. One that is absent or damaged costs only its link."""
    for folder in (out / row.problem for row in results.problems):
        if Run.exists(folder) and not os.path.lexists(folder / REPORT):
            with contextlib.suppress(UsageError):
                write_report(folder)


def _read_either(path: Path) -> Results | Evaluation:
    for kind in (Results, Evaluation):
        try:
            if found := read_stored(kind, path):
                assert isinstance(found, Results | Evaluation)
                return found
        except (OSError, ValueError, TypeError):
            continue
    raise UsageError(
        f"{path} is not a bench's, or is damaged. "
        "Give a folder that `burnish optimize` or `burnish bench` wrote."
    )
