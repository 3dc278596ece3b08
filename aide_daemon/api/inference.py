"""The inference routes: one serving path under the three APIs."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Protocol

from aiohttp import web
from msgspec import json

from aide_daemon.api import chat, messages, messages_stream, responses
from aide_daemon.api.exchange import Exchange, Writer
from aide_daemon.api.headers import PREFIX, read_caller, reply_headers
from aide_daemon.conversation import chat_stream
from aide_daemon.conversation.request import ChatRequest
from aide_daemon.errors import AideError, ApprovalRequired, ContextOverflow, EngineFailed
from aide_daemon.routing.fit import estimate_tokens
from aide_daemon.turn import Caller, Turn

# A stream's status waits this long for the first token, so that an early error can still have its own.
# From then on, a silence of about this length is broken by a keep-alive.
QUIET_SECONDS = 10.0
MOST_UNSENT = 1 << 16  # bytes of a stream; past this, a slow client holds the engine back
LARGE_BODY = 2 << 20  # bytes; past this, parsing would stall other streams
LONGEST_PROMPT = 16 << 20  # bytes; no model reads as much, and routing it would stall them too

Read = Callable[[bytes], Exchange]
APIS: dict[str, Read] = {
    "/v1/chat/completions": chat.read,
    "/v1/messages": messages.read,
    "/v1/responses": responses.read,
}

log = logging.getLogger(__name__)


class Turns(Protocol):
    """What these routes need of the orchestrator."""

    async def begin(self, request: ChatRequest, caller: Caller) -> Turn: ...

    async def count_tokens(self, request: ChatRequest) -> int: ...

    def models(self) -> Mapping[str, int]: ...


def routes(orchestrator: Turns) -> list[web.RouteDef]:
    return [
        route
        for base in ("", PREFIX)
        for route in (
            *(web.post(base + path, partial(_serve, orchestrator, read)) for path, read in APIS.items()),
            web.post(f"{base}/v1/messages/count_tokens", partial(_count_tokens, orchestrator)),
            web.get(f"{base}/v1/models", partial(_list_models, orchestrator)),
            web.get(base + "/v1/models/{model}", partial(_show_model, orchestrator)),
        )
    ]


def error_response(path: str, error: AideError) -> web.Response:
    render = messages_stream.render_error if "/v1/messages" in path else chat_stream.render_error
    headers = {"Retry-After": str(error.retry_after)} if error.retry_after else {}
    if isinstance(error, ApprovalRequired):
        headers["X-Should-Retry"] = "false"  # else the SDKs wait at the gate twice more
    return _json_response(render(error), headers, error.status)


async def _serve(orchestrator: Turns, read: Read, http: web.Request) -> web.StreamResponse:
    caller, exchange = read_caller(http), await _read_body(http, read)
    if exchange.request.size > LONGEST_PROMPT:
        raise ContextOverflow(estimate_tokens(exchange.request), orchestrator.models()["aide"])
    turn = await orchestrator.begin(exchange.request, caller)
    writer = exchange.writer(lambda: turn.engine)
    headers = partial(_headers, exchange, turn)
    async with aclosing(turn.events) as events:
        if exchange.request.stream:
            return await _Stream(http, writer, headers).relay(turn)
        whole = writer.whole([event async for event in events])
        return _json_response(whole, headers())


class _Stream:
    def __init__(self, http: web.Request, writer: Writer, headers: Callable[[], Mapping[str, str]]) -> None:
        self._http, self._writer, self._headers = http, writer, headers
        self._response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream; charset=utf-8", "Cache-Control": "no-cache"}
        )
        self._sending = asyncio.Lock()
        self._unsent = bytearray()
        self._flush: asyncio.Task[None] | None = None
        self._is_gone = False
        self._begun = False  # from then on, an error cannot have a status of its own
        self._quiet = True

    async def relay(self, turn: Turn) -> web.StreamResponse:
        try:
            await self._pass_on(turn)
            await self._send(is_last=True)
        finally:
            if self._flush:
                self._flush.cancel()
        return self._response

    async def _pass_on(self, turn: Turn) -> None:
        self._keep_alive_later(turn)
        try:
            async for event in turn.events:
                self._quiet = False
                self._send_soon(self._writer.write(event))
                if len(self._unsent) > MOST_UNSENT:
                    await self._send()
                if self._is_gone:
                    break
        except Exception as error:
            if not self._begun:
                raise
            self._send_soon(self._writer.fail(_explained(error)))
        finally:
            self._heartbeat.cancel()

    def _keep_alive_later(self, turn: Turn) -> None:
        self._heartbeat = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._keep_alive, turn)

    def _keep_alive(self, turn: Turn) -> None:
        # A request that is held at a gate may yet need its 409.
        if self._quiet and (self._begun or not turn.held):
            self._send_soon(self._writer.keep_alive())
        self._quiet = True
        self._keep_alive_later(turn)

    def _send_soon(self, data: bytes) -> None:
        """Tokens that came together, as drafted ones do, leave in one write once no more are at hand."""
        if not self._unsent:
            self._flush = asyncio.create_task(self._send())
        self._unsent += data
        self._begun = True

    async def _send(self, is_last: bool = False) -> None:
        try:
            async with self._sending:
                if not self._response.prepared:
                    self._response.headers.update(self._headers())
                    await self._response.prepare(self._http)
                unsent, self._unsent = bytes(self._unsent), bytearray()
                if is_last:
                    await self._response.write_eof(unsent)
                elif unsent:
                    await self._response.write(unsent)
        except ConnectionError:
            self._is_gone = True


def _explained(error: Exception) -> AideError:
    if isinstance(error, AideError):
        return error
    log.error("A reply broke off", exc_info=error)
    return EngineFailed("The reply broke off on a fault in the daemon. Its log has the details.")


async def _count_tokens(orchestrator: Turns, http: web.Request) -> web.Response:
    exchange = await _read_body(http, messages.read)
    return _json_response({"input_tokens": await orchestrator.count_tokens(exchange.request)})


async def _list_models(orchestrator: Turns, http: web.Request) -> web.Response:
    data = [_model(name, context) for name, context in orchestrator.models().items()]
    page = {"has_more": False, "first_id": data[0]["id"], "last_id": data[-1]["id"]}
    return _json_response({"object": "list", "data": data, **page})


async def _show_model(orchestrator: Turns, http: web.Request) -> web.Response:
    models, name = orchestrator.models(), http.match_info["model"]
    # Any other name is routed, just as `aide` is.
    return _json_response(_model(name, models.get(name, models["aide"])))


def _model(name: str, context: int) -> dict[str, object]:
    """The fields of both OpenAI and Anthropic, which share this path."""
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": "aide-daemon",
        "context_length": context,
        "type": "model",
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
        "max_input_tokens": context,
    }


async def _read_body(http: web.Request, read: Read) -> Exchange:
    data = await http.read()
    return await asyncio.to_thread(read, data) if len(data) > LARGE_BODY else read(data)


def _headers(exchange: Exchange, turn: Turn) -> dict[str, str]:
    ignored = {"X-Aide-Ignored-Tools": ", ".join(exchange.ignored_tools)} if exchange.ignored_tools else {}
    return reply_headers(turn) | ignored


def _json_response(body: object, headers: Mapping[str, str] | None = None, status: int = 200) -> web.Response:
    return web.Response(
        body=json.encode(body), status=status, headers=headers, content_type="application/json"
    )
