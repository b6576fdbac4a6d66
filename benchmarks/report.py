"""How long a large Run's report takes to write and to open, and screenshots of any Run's.

Usage: python benchmarks/report.py time FOLDER [--programs 300] [--only STRATEGY] [--repeats 5]
       python benchmarks/report.py screenshot RUN OUT.png [--width 1200] [--height PIXELS] [--dark]

`time` has the real search write its Runs into FOLDER, with the replies and made-up Verdicts of `resume.py`.
Every line of every reply's code is made distinct, which is the worst case for the file's size.
"""

import argparse
import dataclasses
import io
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import resume
from burnish.api.report import write_report
from burnish.core.query import Query, Reply
from burnish.runs.run import copy_of_journal
from tests import browser

WATCH = """(function watch() {
    if (!document.querySelector("#panel dl")) requestAnimationFrame(watch);
    else setTimeout(() => { window.painted = performance.now(); });
})()"""
SLOWDOWN = 4


class Distinct(resume.Recorded):
    async def complete(self, query: Query) -> Reply:
        reply = await super().complete(query)
        if "class ModelNew" not in reply.text:
            return reply
        return dataclasses.replace(
            reply, text=re.sub(r"(?m)^ .*[^\\\n]$", rf"\g<0>  # {query.id}", reply.text)
        )


def until_painted(page: Any) -> float:
    """Seconds from the start of the navigation to a frame in which the script has filled the panel."""
    page.wait_for_function("() => window.painted")
    return page.evaluate("window.painted") / 1e3


def measure(run: Path, repeats: int) -> dict[str, Any]:
    with copy_of_journal(run) as journal:
        programs = {item.program.id: item.program for item in journal.all_judged()}.values()
        texts = [program.source for program in programs] + [query.prompt for query in journal.queries()]
        texts += [call.reply.text for call in journal.calls() if call.reply]
    seconds: dict[str, list[float]] = {"write_s": [], "open_s": [], "open_slowed_s": []}
    for _ in range(repeats):
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "burnish", "report", str(run)], check=True, capture_output=True)
        seconds["write_s"].append(time.monotonic() - began)
        with browser.chromium() as open_tab:
            tab = open_tab(run / "report.html", first=WATCH)
            seconds["open_s"].append(until_painted(tab.page))
            session = tab.page.context.new_cdp_session(tab.page)
            session.send("Emulation.setCPUThrottlingRate", {"rate": SLOWDOWN})
            tab.page.reload()
            seconds["open_slowed_s"].append(until_painted(tab.page))
            assert not tab.errors and not tab.requests
    return {
        "programs": len(programs),
        "texts_mb": round(sum(map(len, texts)) / 1e6, 1),
        "file_mb": round((run / "report.html").stat().st_size / 1e6, 1),
        **{name: round(statistics.median(values), 2) for name, values in seconds.items()},
        "load_average": round(os.getloadavg()[0], 1),
    }


def time_reports(given: argparse.Namespace) -> None:
    results = {}
    for strategy in [given.only] if given.only else resume.STRATEGIES:
        with mock.patch.object(resume, "Recorded", Distinct):
            resume.build(run := given.folder / f"{strategy}-{given.programs}", strategy, given.programs)
        results[strategy] = measure(run, given.repeats)
    print(json.dumps(results, indent=2))


def screenshot(given: argparse.Namespace) -> None:
    with browser.chromium() as open_tab:
        page = open_tab(write_report(given.run), given.width, dark=given.dark).page
        image = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    image = image.crop((0, 0, image.width, min(image.height, given.height or image.height)))
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(given.out, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    timing = commands.add_parser("time")
    timing.add_argument("folder", type=Path)
    timing.add_argument("--programs", type=int, default=300)
    timing.add_argument("--only", choices=resume.STRATEGIES)
    timing.add_argument("--repeats", type=int, default=5)
    timing.set_defaults(command=time_reports)
    picture = commands.add_parser("screenshot")
    picture.add_argument("run", type=Path)
    picture.add_argument("out", type=Path)
    picture.add_argument("--width", type=int, default=browser.DESKTOP)
    picture.add_argument("--height", type=int)
    picture.add_argument("--dark", action="store_true")
    picture.set_defaults(command=screenshot)
    arguments = parser.parse_args()
    arguments.command(arguments)
