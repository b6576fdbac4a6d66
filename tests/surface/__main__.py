"""Records additions to the public surface, and refuses to record a break."""

import sys

from tests.surface import record
from tests.surface.listing import surface

old, new = record.parsed(record.FILE.read_text(encoding="utf-8")), surface()
if broken := list(record.breaks(old, new)):
    sys.exit("\n  ".join(["Nothing is recorded, because the public surface is broken:", *broken]))
record.FILE.write_text(record.written(new), encoding="utf-8")
print("\n".join(record.additions(old, new)) or "Nothing is new.")
