"""A comparison's folder: a bench's folder for each variant and seed, and the summaries of them all."""

import re
from collections.abc import Sequence
from pathlib import Path

from burnish.core.errors import UsageError
from burnish.runs import disk, strict_json
from burnish.runs.run import REPORT
from burnish.studies.comparison.results import Comparison
from burnish.studies.comparison.tables import markdown
from burnish.studies.folder import COMPARISON, ELSEWHERE, RESULTS, names_in, read_stored, require_usable

TABLE = "comparison.md"


def suite_folder(out: Path, variant: str, seed: int) -> Path:
    return out / variant / f"seed-{seed}"


def require_covered(out: Path, variants: Sequence[str], seeds: range, problems: Sequence[Path]) -> None:
    """Raises unless the command covers all that `out` holds. Writes nothing.

    Runs that it left out would be missing from the total cost, and fall behind a raised budget.
    """
    names = names_in(out)
    is_comparison = read_comparison(out) is not None or any(_seeds_in(out / name) for name in variants)
    if RESULTS in names:
        raise UsageError(f"{out} is occupied by a bench without --compare or --repeats. Please {ELSEWHERE}")
    for variant in variants:
        if variant.casefold() in (COMPARISON, TABLE, RESULTS, REPORT):
            raise UsageError(f"A variant cannot be called {variant}, as a bench's own file is. Rename it.")
    for name in names:
        found = _seeds_in(out / name)
        if not (found or is_comparison):  # Logs and notes may lie beside a comparison's own results.
            raise UsageError(f"{out} is occupied by other files, such as {name}. Please {ELSEWHERE}")
        if found and name not in variants:
            raise UsageError(
                f"{out} holds the variant {name}, which this command does not name. "
                f"Give its --compare too, move {out / name} away, or {ELSEWHERE}"
            )
        if any(seed not in seeds for seed in found):
            first, last = min(*found, seeds[0]), max(*found, seeds[-1])
            raise UsageError(
                f"{out / name} holds seeds that this command leaves out. "
                f"Give --seed {first} --repeats {last - first + 1}, or {ELSEWHERE}"
            )
    for variant in variants:
        for seed in seeds:
            require_usable(suite_folder(out, variant, seed), problems)


def read_comparison(out: Path) -> Comparison | None:
    try:
        return read_stored(Comparison, out / COMPARISON)
    except (OSError, ValueError, TypeError):
        raise UsageError(
            f"{out / COMPARISON} is not a comparison's, or is damaged. "
            "Move it away; the same `burnish bench` command writes it again."
        ) from None


def write_comparison(out: Path, comparison: Comparison) -> None:
    text = strict_json.dumps(comparison, indent=2) + "\n"
    disk.write_atomically({out / COMPARISON: text, out / TABLE: markdown(comparison)})


def _seeds_in(folder: Path) -> list[int]:
    matches = {path: re.fullmatch(r"seed-(-?\d+)", path.name) for path in folder.glob("seed-*")}
    return [int(match[1]) for path, match in matches.items() if match and names_in(path)]
