"""Diverts calls to models at the lowest level of each HTTP client, below its keys, retries and redirects.

A call is posted to the recorder, with its address in `binex-url`. The recorder answers as the provider does. Where only
this client can reach the provider, as through a proxy or with a certificate of its own, the recorder answers 599 with a
ticket. The client then makes the call by itself, and hands in the reply, which it gets back once that is stored.
"""

import contextlib
import functools
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, NamedTuple

from _binex_recorder import link, places

_CALL = re.compile(r"(/chat/completions|/responses|/messages|:(streamG|g)enerateContent|:(streamR|r)awPredict)$")
_EMBEDDING = re.compile(r"(/embeddings|:embedContent|:batchEmbedContents)$")
_MEMBER_OF_A_CALL = re.compile(rb'"(model|messages|contents|prompt|previous_response_id)"')
_NOT_PASSED_ON = {"content-length", "host", "transfer-encoding"}
_MAKE_IT_YOURSELF = 599

Headers = list[tuple[str, str]]

_has_own_certificate = False


class _Post(NamedTuple):
    url: str
    headers: Headers
    body: bytes


class _Call(NamedTuple):
    """One request, and the ways of its client. Each way gives the client's own kind of response."""

    recorder: str
    request: _Post
    via: str | None
    """The host of its proxy, or a word for any other way that the daemon does not have."""
    to_recorder: Callable[[_Post], Any]
    to_provider: Callable[[_Post | None], Any]
    """With None, this sends the request just as the program made it."""
    read: Callable[[Any], Any]


def _recorder_for(method: str, path: str) -> str | None:
    path = path.partition("?")[0]
    is_of_interest = method.upper() == "POST" and (_CALL.search(path) or _EMBEDDING.search(path))
    return link.address_for_calls() if is_of_interest else None


def _first_post(call: _Call) -> _Post | None:
    """None for a request that is plainly for another kind of service."""
    url, headers, body = call.request
    if not _MEMBER_OF_A_CALL.search(body):
        return None
    hints = link.hints() | {"binex-url": url}
    if via := call.via or ("certificate" if _has_own_certificate and url.startswith("https:") else None):
        hints["binex-via"] = via
    # Of an embedding, the recorder only notes that there was one.
    is_embedding = _EMBEDDING.search(url.partition("?")[0])
    return _Post(f"{call.recorder}/call", _passed_on(headers) + list(hints.items()), b"" if is_embedding else body)


def _passed_on(headers: Iterable[tuple[str, str]], *left_out: str) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in {*_NOT_PASSED_ON, *left_out}]


def _status(response: Any) -> int:
    return int(getattr(response, "status_code", None) or response.status)


def _ticket_in(answer: Any) -> str | None:
    """Empty for a request that is no call. None if this is the answer for the program."""
    ticket: str | None = answer.headers.get("binex-own") if _status(answer) == _MAKE_IT_YOURSELF else None
    return ticket


def _own_post(call: _Call, answer: Any, body: bytes) -> _Post:
    return _Post(answer.headers["binex-url"], _passed_on(call.request.headers, "accept-encoding"), body)


def _reply_post(call: _Call, ticket: str, reply: Any, body: bytes) -> _Post:
    headers = _passed_on(reply.headers.items(), "content-encoding", "connection")
    return _Post(f"{call.recorder}/own/{ticket}", [*headers, ("binex-status", str(_status(reply)))], body)


@contextlib.contextmanager
def _handing_in_error(call: _Call, ticket: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        with contextlib.suppress(link.RecorderError):
            link.post(f"{call.recorder}/own/{ticket}", {}, f"{type(error).__name__}: {error}".encode(errors="replace"))
        raise


def _make(call: _Call) -> Any:
    first = _first_post(call)
    try:
        answer = call.to_recorder(first) if first else None
    except Exception:
        if not link.has_lost_observer(call.recorder):
            raise
        answer = None
    if answer is None:
        return call.to_provider(None)
    ticket = _ticket_in(answer)
    if ticket is None:
        return answer
    body = call.read(answer)
    if not ticket:
        return call.to_provider(None)
    with _handing_in_error(call, ticket):
        reply = call.to_provider(_own_post(call, answer, body))
        body = call.read(reply)
    return call.to_recorder(_reply_post(call, ticket, reply, body))


async def _make_async(call: _Call) -> Any:
    first = _first_post(call)
    with places.within(places.current().aside()):
        try:
            answer = await call.to_recorder(first) if first else None
        except Exception:
            if not link.has_lost_observer(call.recorder):
                raise
            answer = None
        if answer is None:
            return await call.to_provider(None)
        ticket = _ticket_in(answer)
        if ticket is None:
            return answer
        body = await call.read(answer)
        if not ticket:
            return await call.to_provider(None)
        with _handing_in_error(call, ticket):
            reply = await call.to_provider(_own_post(call, answer, body))
            body = await call.read(reply)
        return await call.to_recorder(_reply_post(call, ticket, reply, body))


def hook_ssl(ssl: Any) -> None:
    load = ssl.SSLContext.load_cert_chain

    @functools.wraps(load)
    def load_and_note(*args: Any, **kwargs: Any) -> Any:
        global _has_own_certificate
        _has_own_certificate = True
        return load(*args, **kwargs)

    ssl.SSLContext.load_cert_chain = load_and_note


def hook_httpx(httpx: Any) -> None:
    blocking, waiting = httpx.HTTPTransport, httpx.AsyncHTTPTransport
    handle, handle_async = blocking.handle_request, waiting.handle_async_request
    parsed = functools.lru_cache(maxsize=16)(httpx.URL)

    def call_of(recorder: str, transport: Any, request: Any, kind: Any, send: Any, read: Any) -> _Call:
        pool = getattr(transport, "_pool", None)
        proxy = getattr(pool, "_proxy_url", None) or getattr(getattr(pool, "_proxy", None), "url", None)
        via = proxy.host.decode() if proxy else None
        if getattr(pool, "_uds", None) or getattr(pool, "_local_address", None):
            via = "socket"
        if via and not hasattr(transport, "_binex_direct"):
            # It keeps no connection open, and so needs no closing.
            transport._binex_direct = kind(verify=False, limits=httpx.Limits(max_keepalive_connections=0))

        def request_of(post: _Post) -> Any:
            # Given a parsed address and a stream, httpx has nothing to work out.
            url = parsed(post.url)
            headers = [("host", url.netloc.decode()), ("content-length", str(len(post.body))), *post.headers]
            body = httpx.ByteStream(post.body)
            return httpx.Request("POST", url, headers=headers, stream=body, extensions=request.extensions)

        return _Call(
            recorder,
            _Post(str(request.url), request.headers.multi_items(), request.content),
            via,
            to_recorder=lambda post: send(transport._binex_direct if via else transport, request_of(post)),
            to_provider=lambda post: send(transport, request_of(post) if post else request),
            read=read,
        )

    @functools.wraps(handle)
    def handle_request(transport: Any, request: Any) -> Any:
        if not (recorder := _recorder_for(request.method, request.url.path)):
            return handle(transport, request)
        request.read()
        return _make(call_of(recorder, transport, request, blocking, handle, httpx.Response.read))

    @functools.wraps(handle_async)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        if not (recorder := _recorder_for(request.method, request.url.path)):
            return await handle_async(transport, request)
        await request.aread()
        return await _make_async(call_of(recorder, transport, request, waiting, handle_async, httpx.Response.aread))

    blocking.handle_request, waiting.handle_async_request = handle_request, handle_async_request


def _as_bytes(body: object) -> bytes | None:
    """None for a file or an iterator, which no call to a model is sent as."""
    if isinstance(body, str):
        return body.encode()
    return bytes(body) if isinstance(body, bytes | bytearray) else None


def hook_aiohttp(aiohttp: Any) -> None:
    send: Callable[..., Awaitable[Any]] = aiohttp.ClientSession._request

    @functools.wraps(send)
    async def request(session: Any, method: str, address: Any, **options: Any) -> Any:
        recorder = _recorder_for(method, str(address))
        has_json = options.get("json") is not None
        body = _as_bytes(json.dumps(options["json"]) if recorder and has_json else options.get("data"))
        if not recorder or body is None:
            return await send(session, method, address, **options)
        url = session._build_url(address).update_query(options.get("params") or {})
        headers = session._prepare_headers(options.get("headers"))
        headers.setdefault("Content-Type", "application/json")
        via = _aiohttp_proxy(aiohttp, session, url, options)

        async def to_recorder(post: _Post) -> Any:
            # This session takes no proxy from the environment. The response outlasts it, and so must its connector.
            if not hasattr(session.connector, "_binex_direct"):
                session.connector._binex_direct = aiohttp.TCPConnector(force_close=True, limit=0)
            direct = aiohttp.ClientSession(connector=session.connector._binex_direct, timeout=session.timeout)
            passed = {name: options[name] for name in ("timeout", "auth", "read_bufsize") if name in options}
            try:
                return await send(
                    direct, "POST", post.url, data=post.body, headers=post.headers, allow_redirects=False, **passed
                )
            finally:
                direct.detach()

        async def to_provider(post: _Post | None) -> Any:
            if not post:
                return await send(session, method, address, **options)
            own = {"data": post.body, "json": None, "params": None, "headers": post.headers, "raise_for_status": False}
            return await send(session, method, post.url, **(options | own))

        call = _Call(recorder, _Post(str(url), list(headers.items()), body), via, to_recorder, to_provider, _read)
        response = await _make_async(call)
        check = session._raise_for_status if options.get("raise_for_status") is None else options["raise_for_status"]
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    aiohttp.ClientSession._request = request


def _aiohttp_proxy(aiohttp: Any, session: Any, url: Any, options: dict[str, Any]) -> str | None:
    if type(session.connector) is not aiohttp.TCPConnector:
        return "socket"
    proxy = options.get("proxy") or getattr(session, "_default_proxy", None)
    if not proxy and session.trust_env:
        with contextlib.suppress(LookupError):
            proxy, _ = aiohttp.helpers.get_env_proxy_for_url(url)
    return str(type(url)(proxy).host) if proxy else None


def _read(response: Any) -> Any:
    return response.read()


def hook_urllib3(urllib3: Any) -> None:
    send = urllib3.HTTPConnectionPool.urlopen
    pools = urllib3.PoolManager(maxsize=32)

    @functools.wraps(send)
    def urlopen(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *args: Any, **options: Any
    ) -> Any:
        recorder, content = _recorder_for(method, url), _as_bytes(body)
        if not recorder or content is None or args:
            return send(pool, method, url, body, headers, *args, **options)
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        whole_url = url if "://" in url else f"{pool.scheme}://{host}:{pool.port}{url}"
        via = "socket" if hasattr(pool, "_socks_options") else getattr(pool.proxy, "host", None)

        def send_post(to: Any, address: str, post: _Post, **changed: Any) -> Any:
            return send(to, "POST", address, post.body, dict(post.headers), **(options | {"chunked": False} | changed))

        def to_recorder(post: _Post) -> Any:
            return send_post(pools.connection_from_url(post.url), urllib3.util.parse_url(post.url).request_uri, post)

        def to_provider(post: _Post | None) -> Any:
            if not post:
                return send(pool, method, url, body, headers, **options)
            address = post.url if "://" in url else urllib3.util.parse_url(post.url).request_uri
            # A retry would come through this hook again, as another call.
            return send_post(pool, address, post, retries=urllib3.Retry(0, read=False), decode_content=True)

        request = _Post(whole_url, list((headers or pool.headers).items()), content)
        return _make(_Call(recorder, request, via, to_recorder, to_provider, lambda response: response.data))

    urllib3.HTTPConnectionPool.urlopen = urlopen


def hook_urllib(urllib: Any) -> None:
    send = urllib.AbstractHTTPHandler.do_open

    @functools.wraps(send)
    def do_open(handler: Any, connection: Any, request: Any, **options: Any) -> Any:
        recorder, body = _recorder_for(request.get_method(), request.full_url), _as_bytes(request.data)
        if not recorder or body is None:
            return send(handler, connection, request, **options)
        has_proxy = request.has_proxy() or request._tunnel_host

        def to_recorder(post: _Post) -> Any:
            diverted = urllib.Request(post.url, post.body, dict(post.headers))
            diverted.timeout = request.timeout
            response = send(handler, urllib.http.client.HTTPConnection, diverted)
            response.url = request.full_url
            return response

        def to_provider(post: _Post | None) -> Any:
            if post:
                path = urllib.urlsplit(post.url).path
                request.selector = request.selector.replace(urllib.urlsplit(request.full_url).path, path, 1)
                request.remove_header("Accept-encoding")
                request.data = post.body
            return send(handler, connection, request, **options)

        via = request.host.rpartition(":")[0] or request.host if has_proxy else None
        post = _Post(request.full_url, request.header_items(), body)
        return _make(_Call(recorder, post, via, to_recorder, to_provider, _read))

    urllib.AbstractHTTPHandler.do_open = do_open
