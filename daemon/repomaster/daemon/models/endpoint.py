"""One server, reached through its SDK's transport. Whatever goes wrong leaves here as a Fault."""

import asyncio
import contextlib
import json
import os
import ssl
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import socksio

from repomaster.daemon.models.advice import address
from repomaster.daemon.models.draft import Draft
from repomaster.daemon.models.events import read_events
from repomaster.daemon.models.faults import Fault, Kind, from_error
from repomaster.daemon.models.sdk import Sdk, make_client, make_transport
from repomaster.shared.messages import well_formed
from repomaster.shared.settings import ModelChoice

_USAGE_SECONDS = 2.0  # how long the usage may trail a finished answer
_DRAIN_SECONDS = 0.25  # how long the end of the body may trail; reading it frees the connection for reuse
_LOOKUP_SECONDS = 10.0


class Endpoint:
    def __init__(
        self, sdk: Sdk, choice: ModelChoice, network: Mapping[str, str], unix_socket: str | None = None
    ) -> None:
        self._transport = make_transport(choice.base_url, network, unix_socket)
        self._client = make_client(sdk, choice.base_url, self._transport)
        self._sdk = sys.modules[sdk]
        self._requests_open = 0
        self._retired = False

        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        headers["User-Agent"] = self._client.user_agent
        if sdk == "anthropic":
            headers["anthropic-version"] = "2023-06-01"
        if choice.api_key and choice.provider == "azure":
            headers["api-key"] = choice.api_key
        elif choice.api_key:
            headers["Authorization"] = f"Bearer {choice.api_key}"
        # The SDK's defaults include whatever OPENAI_* and ANTHROPIC_* say in the daemon's environment.
        ours = {name.lower() for name in headers}
        defaults = (*self._client.default_headers, "Authorization")
        omitted = {name: self._sdk.omit for name in defaults if name.lower() not in ours}
        self._options: Any = {
            "headers": omitted | headers,
            "params": dict(parse_qsl(urlsplit(choice.base_url).query)),
        }

    async def stream(self, path: str, body: object, draft: Draft, patience: float) -> None:
        """Read an answer into `draft`. Keep-alive comments do not count against `patience`."""
        now = asyncio.get_running_loop().time
        try:
            async with self._request_scope():
                async with asyncio.timeout(patience) as timer:
                    response = await self._send(path, body)
                    async with (
                        contextlib.aclosing(response),
                        contextlib.aclosing(read_events(response)) as events,
                    ):
                        async for event in events:
                            if draft.done:
                                continue
                            draft.read(event)
                            wait = (
                                _DRAIN_SECONDS if draft.done else _USAGE_SECONDS if draft.finish else patience
                            )
                            timer.reschedule(now() + wait)
        except Fault as fault:
            if not (draft.ended and fault.kind in (Kind.STALLED, Kind.DROPPED)):
                raise

    async def fetch(self, path: str, body: object = None) -> dict[str, Any]:
        """A small JSON document, such as the list of models. With a body, the request is a POST."""
        async with (
            self._request_scope(),
            asyncio.timeout(_LOOKUP_SECONDS),
            contextlib.aclosing(await self._send(path, body)) as response,
        ):
            documents = [event async for event in read_events(response) if event]
        return documents[0] if documents else {}

    async def retire(self) -> None:
        """Keep no connection from now on. A turn that still holds this endpoint can go on using it."""
        self._retired = True
        if not self._requests_open:
            await self._transport.aclose()

    async def _send(self, path: str, body: object) -> httpx2.Response:
        # Bytes in and the raw response out skip the SDK's typed models, which cost more than all the rest.
        request: Callable[..., Any] = self._client.get
        extra = {}
        if body is not None:
            request = self._client.post
            extra["content"] = well_formed(
                json.dumps(body, ensure_ascii=False, separators=(",", ":"))
            ).encode()
        response: httpx2.Response = await request(
            path, cast_to=httpx2.Response, options=self._options, stream=True, **extra
        )
        return response

    @contextlib.asynccontextmanager
    async def _request_scope(self) -> AsyncIterator[None]:
        # `from None` keeps the SDK's message, which can repeat the key, out of the log.
        self._requests_open += 1
        try:
            yield
        except self._sdk.APIStatusError as error:
            response = error.response
            if response.is_redirect:
                target = address(response.headers.get("location", ""))
                raise Fault(
                    Kind.WRONG_ADDRESS, f"a redirect to {target}", status=response.status_code
                ) from None
            raise from_error(error.body, response.status_code, response.headers) from None
        except self._sdk.APIConnectionError as error:
            raise _transport_fault(error.__cause__ or error) from None
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            raise _transport_fault(error) from None
        except socksio.SOCKSError as error:
            raise Fault(Kind.UNREACHABLE, f"the SOCKS proxy failed: {error}") from None
        except ssl.SSLError:  # in mid-stream; the transport reports those of a handshake itself
            raise Fault(Kind.DROPPED, "the TLS connection broke") from None
        except TimeoutError:
            raise Fault(Kind.STALLED) from None
        finally:
            self._requests_open -= 1
            if self._retired:
                await self.retire()


def _transport_fault(error: BaseException) -> Fault:
    if isinstance(error, httpx2.ReadError | httpx2.WriteError | httpx2.RemoteProtocolError):
        return Fault(Kind.DROPPED, "the connection ended early")
    if isinstance(error, httpx2.DecodingError | httpx2.SSEError):
        return Fault(Kind.GARBLED, str(error))
    if isinstance(error, httpx2.TimeoutException):
        return Fault(Kind.UNREACHABLE, "timed out")
    # The outer errors say only that all connection attempts failed.
    while (
        inner := error.exceptions[0]
        if isinstance(error, ExceptionGroup)
        else error.__cause__ or error.__context__
    ):
        if isinstance(error, httpx2.ProxyError):
            return Fault(Kind.UNREACHABLE, f"the proxy said {error}")
        error = inner
    if isinstance(error, ConnectionError) and error.errno:
        return Fault(Kind.UNREACHABLE, os.strerror(error.errno).lower())
    return Fault(Kind.UNREACHABLE, str(error))
