"""The real clients against a server on loopback."""

import contextlib
import json
import signal
import socket
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import psutil
import pytest

from burnish.core.errors import SetupError, Stopped
from burnish.core.limits import REPLY_BYTES
from burnish.llm.asker import Asker
from burnish.runs.run import Run, read_result
from tests.api.scripted import Scripted, burnish
from tests.api.test_interruptions import interrupted
from tests.llm.asking import ask_all, ask_and_cancel, query, settings

CHAT = {
    "id": "1",
    "object": "chat.completion",
    "created": 1,
    "model": "served",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Fast."}}],
    "usage": {"prompt_tokens": 1000, "completion_tokens": 200, "total_tokens": 1200},
}
RESPONSES = {
    "id": "resp_1",
    "object": "response",
    "created_at": 1,
    "model": "served",
    "status": "completed",
    "output": [
        {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": "Fast.", "annotations": []}],
        }
    ],
    "usage": {"input_tokens": 1000, "output_tokens": 200, "total_tokens": 1200},
}
MESSAGES = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "served",
    "content": [{"type": "text", "text": "Fast."}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 1000, "output_tokens": 200},
}
GEMINI = {
    "candidates": [{"content": {"role": "model", "parts": [{"text": "Fast."}]}, "finishReason": "STOP"}],
    "modelVersion": "served",
    "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 50, "thoughtsTokenCount": 150},
}
ANSWERS = {"completions": CHAT, "responses": RESPONSES, "messages": MESSAGES, "generateContent": GEMINI}
SPECS = ["openai:some-model", "anthropic:claude-sonnet-4-6", "google:gemini-2.5-flash"]
HANG = (0, None)
DROP, ENDLESS, ENDLESS_ZIPPED = "drop", "endless", "endless, zipped"

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|retire)")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        usual = next(answer for word, answer in ANSWERS.items() if word in self.path)
        status, answer = self.server.script.pop(0) if self.server.script else (200, usual)
        if (status, answer) == HANG:
            self.server.closing.wait()
            return
        if answer in (DROP, ENDLESS, ENDLESS_ZIPPED):
            return self.never_finish(status, answer)
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        kinds = {b"<": "text/html", b"e": "text/event-stream"}
        self.send_header("content-type", kinds.get(data[:1], "application/json"))
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def never_finish(self, status, how):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(2**50))
        self.send_header("content-encoding", "gzip" if how == ENDLESS_ZIPPED else "identity")
        self.end_headers()
        zipper, chunk = zlib.compressobj(wbits=31), b" " * 2**20
        with contextlib.suppress(ConnectionError):
            while how != DROP:
                zipped = how == ENDLESS_ZIPPED and zipper.compress(chunk) + zipper.flush(zlib.Z_SYNC_FLUSH)
                self.wfile.write(zipped or chunk)

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script, server.closing = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


def ask(run, spec=SPECS[0], **llm):
    (outcome,) = ask_all(Asker(run, settings(spec, **llm)), query())
    return outcome


def error(status, message, **more):
    return status, {"error": {"message": message, **more}}


@pytest.mark.parametrize("spec", SPECS)
def test_a_reply_has_its_tokens_and_cost(run, server, spec):
    reply = ask(run, spec, url=server.url, max_tokens=777, input_price=1.0, output_price=10.0)
    assert (reply.text, reply.model, reply.finish_reason) == ("Fast.", "served", "stop")
    assert (reply.input_tokens, reply.output_tokens, reply.cost_usd) == (1000, 200, pytest.approx(0.003))
    ((_, _, body),) = server.requests
    assert query().prompt in str(body)
    assert 777 in (body.get("max_tokens"), body.get("generationConfig", {}).get("maxOutputTokens"))


@pytest.mark.parametrize(
    ("spec", "key", "base", "path"),
    [
        ("openai:gpt-5", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/responses"),
        (SPECS[1], "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1/messages"),
        (SPECS[2], "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ":generateContent"),
    ],
)
def test_a_vendor_gets_its_key_and_is_priced_from_the_table(run, server, monkeypatch, spec, key, base, path):
    monkeypatch.setenv(key, "secret-key\n")
    monkeypatch.setenv(base, server.url)
    reply = ask(run, spec, max_cost=5)
    assert reply.text == "Fast."
    assert 0 < reply.cost_usd < run.journal.calls()[0].reserved_usd
    ((called, headers, _),) = server.requests
    assert path in called
    assert "secret-key" in str(headers)
    assert not any(b"secret-key" in file.read_bytes() for file in run.folder.iterdir())


@pytest.mark.parametrize("spec", SPECS)
def test_a_url_gets_nothing_of_the_vendors_account(run, server, monkeypatch, spec):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        for vendor in ("OPENAI", "ANTHROPIC", "GOOGLE"):
            monkeypatch.setenv(f"{vendor}_{name}", "private")
            monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "Authorization: private\nX-Team: private")
    assert ask(run, spec, url=server.url).cost_usd is None
    assert len(server.requests) == 1
    assert "private" not in str(server.requests)


def test_a_url_gets_the_key_that_is_named_for_it(run, server, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "local-secret")
    server.script = [error(401, "Bad key local-secret")]
    outcome = ask(run, url=server.url + "/v1", key_env="LOCAL_KEY")
    ((path, headers, body),) = server.requests
    assert (path, headers["authorization"]) == ("/v1/chat/completions", "Bearer local-secret")
    assert (body["temperature"], body.get("max_tokens")) == (0.8, None)
    assert "Bad key [key]" in str(outcome)


@pytest.mark.parametrize("spec", SPECS)
def test_passing_trouble_is_ridden_out(run, server, spec):
    server.script = [error(429, "Slow down"), error(500, "Oops"), (503, b"<html>busy</html>")]
    assert ask(run, spec, url=server.url, max_queries=1).text == "Fast."
    assert len(server.requests) == 4


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("status", [429, 500])
def test_lasting_trouble_stops_after_our_retries_and_no_others(run, server, spec, status):
    server.script = [error(status, "No")] * 50
    outcome = ask(run, spec, url=server.url, retries=3)
    assert isinstance(outcome, Stopped)
    assert f"HTTP {status}" in str(outcome)
    assert (len(server.requests), run.journal.calls()) == (4, [])


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize(("status", "advice"), [(401, "key_env"), (404, "/v1"), (400, "settings")])
def test_a_wrong_set_up_is_said_at_once(run, server, spec, status, advice):
    server.script = [error(status, "No")]
    outcome = ask(run, spec, url=server.url)
    assert isinstance(outcome, SetupError)
    assert advice in str(outcome)
    assert len(server.requests) == 1


def test_no_credit_stops_without_a_retry(run, server):
    server.script = [error(429, "Out of quota", code="insufficient_quota", type="insufficient_quota")]
    assert isinstance(ask(run, url=server.url), Stopped)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        (error(400, "Too much", code="context_length_exceeded"), "prompt_too_long"),
        (error(400, "The request exceeds the available context size"), "prompt_too_long"),
        ((400, {"detail": "The model takes at most 8192 (`--max-model-len`)."}), "prompt_too_long"),
        ((413, b"<html>too large</html>"), "prompt_too_long"),
        (error(400, "Flagged", code="invalid_prompt"), "content_filter"),
        (error(400, "Flagged", code="bio_policy"), "content_filter"),
    ],
)
def test_a_refused_prompt_is_an_empty_reply(run, server, refusal, reason):
    server.script = [refusal]
    reply = ask(run, url=server.url, input_price=1.0, output_price=1.0)
    assert (reply.text, reply.finish_reason, reply.cost_usd) == ("", reason, 0)
    assert ("context" if reason == "prompt_too_long" else "filter") in run.journal.note("remarks")[0]


@pytest.fixture
def as_openai(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)


def failed_response(code):
    return 200, RESPONSES | {"status": "failed", "output": [], "error": {"code": code, "message": "No"}}


@pytest.mark.parametrize(
    ("spec", "refusal"),
    [
        ("openai:gpt-5", failed_response("invalid_prompt")),
        (SPECS[1], error(400, "Output blocked by content filtering policy", type="invalid_request_error")),
    ],
)
def test_a_filtered_output_is_an_empty_reply_at_its_worst_cost(run, server, as_openai, spec, refusal):
    server.script = [refusal]
    url = server.url if spec == SPECS[1] else None
    reply = ask(run, spec, url=url, input_price=1.0, output_price=1.0)
    assert (reply.text, reply.finish_reason, len(server.requests)) == ("", "content_filter", 1)
    assert reply.cost_usd == run.journal.calls()[0].reserved_usd > 0


def test_a_busy_server_that_says_so_under_a_200_is_waited_for(run, server, as_openai):
    server.script = [failed_response("rate_limit_exceeded"), failed_response("server_error")] * 2
    assert ask(run, "openai:gpt-5").text == "Fast."


def test_the_tier_that_answered_sets_the_price(run, server, as_openai):
    server.script = [(200, RESPONSES | {"service_tier": tier}) for tier in ("flex", "default", "priority")]
    replies = ask_all(Asker(run, settings("openai:gpt-5", concurrency=1)), *map(query, range(3)))
    assert replies[0].cost_usd < replies[1].cost_usd < replies[2].cost_usd


def test_the_worst_case_covers_a_prompt_that_is_written_to_the_cache(run, server, as_openai):
    usage = {"input_tokens": 9000, "output_tokens": 16, "input_tokens_details": {"cache_write_tokens": 9000}}
    server.script = [(200, RESPONSES | {"usage": usage})]
    (reply,) = ask_all(Asker(run, settings("openai:gpt-5.6-sol", max_tokens=16)), query(prompt="7" * 9000))
    assert 0 < reply.cost_usd <= run.journal.calls()[0].reserved_usd


def test_a_long_reply_of_anthropic_is_streamed(run, server):
    start = MESSAGES | {"content": [], "stop_reason": None, "usage": {"input_tokens": 9, "output_tokens": 1}}
    events = {
        "message_start": {"message": start},
        "content_block_start": {"index": 0, "content_block": {"type": "text", "text": ""}},
        "content_block_delta": {"index": 0, "delta": {"type": "text_delta", "text": "Fast."}},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 200}},
        "message_stop": {},
    }
    lines = (f"event: {kind}\ndata: {json.dumps({'type': kind, **x})}\n\n" for kind, x in events.items())
    server.script = [(200, "".join(lines).encode())]
    reply = ask(run, SPECS[1], url=server.url, max_tokens=64_000)
    assert server.requests[0][2]["stream"]
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("Fast.", 9, 200)


@pytest.mark.parametrize("spec", SPECS)
def test_a_silent_call_is_kept_alive_under_our_timeouts(run, server, monkeypatch, spec):
    server.script, timeouts, kept = [HANG], [], []
    send = httpx2.AsyncHTTPTransport.handle_async_request

    def noting(transport, request):
        timeouts.append(request.extensions["timeout"])
        return send(transport, request)

    def has_arrived():
        for found in psutil.Process().net_connections("tcp") if server.requests else ():
            if found.raddr and found.raddr.port == server.server_port:
                with socket.fromfd(found.fd, found.family, found.type) as ours:
                    kept.append(ours.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        return kept

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", noting)
    ask_and_cancel(Asker(run, settings(spec, url=server.url, timeout=2000)), has_arrived)
    assert kept and all(kept)
    assert timeouts[0]["connect"] < 60 and timeouts[0]["read"] > 2000


def test_reasoning_that_fills_the_limit_is_an_empty_reply(run, server):
    choice = {"index": 0, "finish_reason": "length", "message": {"role": "assistant", "content": None}}
    server.script = [(200, CHAT | {"choices": [choice], "usage": None})]
    reply = ask(run, url=server.url)
    assert (reply.text, reply.finish_reason, reply.input_tokens) == ("", "length", None)
    assert "Raise llm.max_tokens" in run.journal.note("remarks")[0]


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("answer", [b"<html>Welcome</html>", b'{"id": ', b"", {}, [], {"choices": []}])
def test_an_answer_that_is_not_the_apis_is_no_crash(run, server, spec, answer):
    server.script = [(200, answer)]
    outcome = ask(run, spec, url=server.url, retries=0)
    assert isinstance(outcome, Stopped) or outcome.text == ""


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("how", [ENDLESS, ENDLESS_ZIPPED])
def test_an_endless_reply_is_an_empty_one_at_its_worst_cost(run, server, spec, how):
    server.script = [(200, how)]
    reply = ask(run, spec, url=server.url, input_price=1.0, output_price=1.0)
    assert (reply.text, reply.finish_reason, len(server.requests)) == ("", "too_large", 1)
    assert reply.cost_usd == run.journal.calls()[0].reserved_usd > 0
    assert "4 MiB" in run.journal.note("remarks")[0]


@pytest.mark.parametrize(("size", "reason"), [(REPLY_BYTES, "stop"), (REPLY_BYTES + 1, "too_large")])
def test_the_limit_is_on_the_text_however_it_is_escaped(run, server, size, reason):
    choice = CHAT["choices"][0] | {"message": {"role": "assistant", "content": "\x01" * size}}
    server.script = [(200, CHAT | {"choices": [choice]})]
    reply = ask(run, url=server.url)
    assert (reply.finish_reason, reply.output_tokens) == (reason, 200)
    assert len(reply.text) == (size if reason == "stop" else 0)


def test_an_endless_error_page_is_still_that_error(run, server):
    server.script = [(503, ENDLESS)]
    assert ask(run, url=server.url, max_queries=1).text == "Fast."


def keys(server):
    return [headers["idempotency-key"] for _, headers, _ in server.requests]


@pytest.mark.parametrize("spec", SPECS)
def test_a_lost_call_counts_and_is_sent_again_under_its_key(run, server, spec):
    server.script = [(200, DROP), error(429, "Slow down"), (200, DROP)]
    assert isinstance(ask(run, spec, url=server.url, retries=2), Stopped)
    assert ask(run, spec, url=server.url).text == "Fast."
    assert [bool(call.reply) for call in run.journal.calls()] == [False, False, True]
    assert keys(server) == keys(server)[:1] * 4


def test_no_key_serves_another_query_or_run_or_outlasts_a_servers_error(run, server, tmp_path):
    server.script = [error(500, "Oops")]
    ask_all(Asker(run, settings(url=server.url)), query(1), query(2))
    with Run.create(tmp_path / "other", run.journal.problem, run.journal.settings) as other:
        ask_all(Asker(other, settings(url=server.url)), query(1), query(2))
    assert len(set(keys(server))) == 5


def test_ctrl_c_ends_a_run_that_endless_429s_keep_waiting(server, tmp_path):
    server.script = [error(429, "Slow down")] * 100
    llm = Scripted(tmp_path)
    arguments = [*llm.optimize_arguments("openai:m"), "--llm-url", server.url, "--set", "llm.backoff=60"]

    def backing_off(_):
        """The wait shows no sign of itself, and a signal before the 429 has arrived loses the call."""
        if server.requests:
            time.sleep(3)
            return True
        return False

    code, printed = interrupted(llm, arguments, signal.SIGINT, backing_off)
    assert (code, len(server.requests)) == (3, 1) and "Traceback" not in printed
    stopped = burnish("resume", llm.run, "--set", "llm.backoff=0")
    assert stopped.returncode == 3 and "HTTP 429" in read_result(llm.run).reason
    assert (len(server.requests), read_result(llm.run).queries) == (8, 0)


def test_a_closed_port_stops_the_run_and_costs_nothing(run):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        outcome = ask(run, url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
    assert isinstance(outcome, Stopped)
    assert "cannot connect" in str(outcome)
    assert run.journal.calls() == []


@pytest.mark.parametrize("spec", SPECS)
def test_a_silent_server_does_not_block_cancelling(run, server, spec):
    server.script = [HANG]
    assert ask_and_cancel(Asker(run, settings(spec, url=server.url)), lambda: server.requests)
