"""Reads what a study of feedback left in a Run, or in its own folder."""

from pathlib import Path

from burnish.core.attribution import ATTRIBUTION, ATTRIBUTION_FORMAT, Attribution
from burnish.core.errors import UsageError
from burnish.core.plain import from_plain
from burnish.runs import strict_json


def read_attribution(folder: Path) -> Attribution | None:
    path = folder / ATTRIBUTION
    try:
        data = strict_json.loads(path.read_text(encoding="utf-8"))
        if (found := strict_json.format_of(data)) > ATTRIBUTION_FORMAT:
            raise UsageError(
                f"{ATTRIBUTION} has format {found}, which is newer than this Burnish. Upgrade it."
            )
        return from_plain(Attribution, data)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(
            f"Cannot read {ATTRIBUTION}: {cause}. `burnish attribute` writes it again."
        ) from None
