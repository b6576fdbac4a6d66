"""`burnish mcp`."""

import importlib.util
import os
import signal
from typing import Any

from burnish.cli.exits import Exit
from burnish.cli.flags import judge_flags, search_flags, taking
from burnish.core.errors import SetupError


@taking(judge_flags, search_flags)
def mcp(overrides: dict[str, Any]) -> Exit:
    """Serve the judge to a coding agent, by MCP over standard input and output.

    The flags hold for every Run that the agent opens.
    """
    try:
        is_installed = importlib.util.find_spec("mcp.server.mcpserver") is not None
    except ImportError:
        is_installed = False
    if not is_installed:
        raise SetupError("`burnish mcp` needs version 2 of the MCP SDK. Run: pip install 'mcp>=2.4,<3'")
    from burnish.api.session import Session
    from burnish.cli.mcp_tools import server_for

    def stop(*_: object) -> None:
        # The SDK reads standard input in a thread that cannot be ended, and an ordinary exit waits for it.
        try:
            _on_signals(signal.SIG_IGN)
            session.close()
        finally:
            os._exit(Exit.RESUMABLE)

    with Session(overrides) as session:
        _on_signals(stop)
        try:
            server_for(session).run("stdio")
        finally:
            _on_signals(signal.SIG_IGN)
    return Exit.DONE


def _on_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
