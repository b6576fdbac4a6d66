"""The analyzer channel: the loops of a Program's kernels, read from its source."""

import contextlib
import functools
from collections.abc import Iterator

from burnish.core.feedback import Findings
from burnish.feedback.cuda_loops import cuda_nests
from burnish.feedback.listing import Listing
from burnish.feedback.loops import Nest
from burnish.feedback.triton_loops import triton_nest

_LEGEND = "Counts are of places in the source, outside any inner loop. Macros and calls are not followed."
_LONGEST_TITLE = 160


def analyze(listing: Listing) -> Findings:
    """The deepest nests come first, since a prompt may have no room for the last."""
    described = []
    with contextlib.suppress(RecursionError):
        for nest in _nests(listing):
            described.append((nest.depth, "\n".join(_lines(nest, 0))))
    texts = [text for _, text in sorted(described, key=lambda item: -item[0])]
    return Findings("\n\n".join([_LEGEND, *texts]) if texts else "")


def _nests(listing: Listing) -> Iterator[Nest]:
    for unit in listing.units:
        yield from cuda_nests(unit.text, functools.partial(listing.find, unit.text.split("\n")))
    yield from map(triton_nest, listing.triton_functions)


def _lines(nest: Nest, level: int) -> Iterator[str]:
    title, place = nest.title[:_LONGEST_TITLE], f"line {nest.line}" if nest.line else "line unknown"
    work = ", ".join(f"{count} {name}{'s' * (count > 1)}" for name, count in sorted(nest.work.items()))
    if level:
        yield f"{'  ' * level}{place}, depth {level}: {title}" + f"; {work}" * bool(work)
    else:
        shape = f"loops nest {nest.depth} deep" if nest.loops else "no loops"
        yield f"{title} ({place}): {shape}" + f"; {'outside them ' * bool(nest.loops)}{work}" * bool(work)
    for loop in nest.loops:
        yield from _lines(loop, level + 1)
