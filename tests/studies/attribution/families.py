"""Families whose children's outcomes come from a function, with no judge."""

from burnish.core.attribution import Family
from burnish.studies.attribution.cells import cells_for
from burnish.studies.attribution.settings import Design

TOOLS = ("debugger", "analyzer", "profiler")
FORMS = ("raw", "summary")


def family(child, channels=TOOLS, generation=1, status="correct", samples=1, transfer=False):
    """`child(cell)` gives one child's outcome."""
    cells = cells_for(channels, Design(), transfer, has_peer=True)
    children = {name: tuple(child(cell) for _ in range(samples)) for name, cell in cells.items()}
    return Family("run", "0" * 16, "a Program", generation, status, channels, children)


def game(group, outcome, form="raw"):
    return next(x for x in group.games if (x.form, x.outcome) == (form, outcome))


def values(estimates):
    return {name: estimate.value for name, estimate in estimates.items()}
