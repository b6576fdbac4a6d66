"""For chaos.py: an OpenAI-compatible server on loopback that misbehaves by the dice, and keeps a bill."""

import contextlib
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_MODULE = """\
import torch
from torch import nn


class {name}(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(24, 8)

    def forward(self, x):
        return {result}
"""
PROBLEM = _MODULE.format(name="Model", result="sum(self.linear(x).tanh() for _ in range(16)) / 16")
PROBLEM += "\n\ndef get_inputs():\n    return [torch.randn(12, 24)]\n"
_RESULTS = {
    "correct": "self.linear(x).tanh()",
    "wrong": "self.linear(x)",
    "NameError": "linear(x)",
    "SyntaxError": "self.linear(x",
}
_KINDS = {"correct": 15, "wrong": 10, "NameError": 10, "SyntaxError": 15, "no code": 50}
_FAULTS = {"429": 10, "500": 6, "dropped": 4, "": 80}
_THINKING = "The average of equal terms is any one of them, so one call of the layer is enough.\n" * 100


@dataclass
class Charge:
    serial: int
    sitting: int
    key: str
    body: bytes
    dropped: bool


class Server(ThreadingHTTPServer):
    """Each Program's first line says what its Verdict must be, and each reply's first line its serial."""

    def __init__(self, seed: int, honours_keys: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bill: list[Charge] = []
        self.faults: Counter[str] = Counter()
        self.sitting = self.replays = 0
        self.in_flight: Counter[int] = Counter()
        """By sitting."""
        self.must_hold: Callable[[], bool] = lambda: False
        """Replies stay in flight while it is true."""
        self.dice, self.lock = random.Random(seed), threading.Lock()
        self._honours_keys = honours_keys
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, key: str) -> tuple[int, bytes, bool]:
        """The status, the body, and whether the connection drops halfway through it."""
        (fault,) = self.dice.choices(list(_FAULTS), list(_FAULTS.values()))
        kept = self._honours_keys and next((charge for charge in self.bill if charge.key == key), None)
        if fault == "429" or (fault == "500" and not kept):
            self.faults[fault] += 1
            return int(fault), b'{"error": {"message": "Not now."}}', False
        self.faults["dropped"] += (dropped := fault == "dropped")
        if kept:
            self.replays += 1
            return 200, kept.body, dropped
        self.bill.append(Charge(len(self.bill), self.sitting, key, self._completion(), dropped))
        return 200, self.bill[-1].body, dropped

    def _completion(self) -> bytes:
        (kind,) = self.dice.choices(list(_KINDS), list(_KINDS.values()))
        text, cut_off = f"Reply {len(self.bill)}\n\n{_THINKING}", kind == "SyntaxError"
        if kind in _RESULTS:
            code = _MODULE.format(name="ModelNew", result=_RESULTS[kind])
            text += f"\n```python\n# must be {kind} ({len(self.bill)})\n{code}" + "```\n" * (not cut_off)
        self.faults["length"] += cut_off
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "finish_reason": "length" if cut_off else "stop", "message": message}
        usage = {"prompt_tokens": 1000, "completion_tokens": 2000, "total_tokens": 3000}
        about = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
        return json.dumps(about | {"choices": [choice], "usage": usage}).encode()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        server, sitting = self.server, self.server.sitting
        self.rfile.read(int(self.headers["content-length"]))
        with server.lock:
            status, body, dropped = server.answer(self.headers["idempotency-key"])
            delay_s = server.dice.uniform(0.2, 0.6) * (status == 200)
            server.in_flight[sitting] += 1
        time.sleep(delay_s)
        while server.sitting == sitting and server.must_hold():
            time.sleep(0.02)
        with server.lock:
            server.in_flight[sitting] -= 1
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if dropped else body)

    def log_message(self, *_: object) -> None:
        """The bill is the log."""
