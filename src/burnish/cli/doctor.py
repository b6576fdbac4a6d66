"""`burnish doctor`."""

from burnish.cli.exits import Exit
from burnish.cli.flags import Device, Json


def doctor(device: Device = None, as_json: Json = False) -> Exit:
    """Show what this machine has, and how to get what it lacks."""
    from burnish.api.doctor import examine
    from burnish.report.checkup import checkup_view
    from burnish.report.progress import spinner
    from burnish.report.terminal import show

    with spinner("looking at this machine"):
        checkup = examine(device)
    show(checkup, checkup_view(checkup), as_json=as_json)
    return Exit.DONE if checkup.ready else Exit.USAGE
