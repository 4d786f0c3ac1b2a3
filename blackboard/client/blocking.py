"""The client for code without asyncio: the same calls, each run to its end in the caller's thread.

What has to go on meanwhile, such as renewing a lease, runs on an event loop in a thread of the client's own.
"""

import asyncio
import atexit
import copy
import functools
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from msgspec import UNSET

from blackboard.client.asynchronous import AsyncClient, Fields
from blackboard.client.holding import Held
from blackboard.client.requests import Headers, Params
from blackboard.client.tasks import Step
from blackboard.client.thread_transport import ThreadTransport, closed

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

P = ParamSpec("P")
T = TypeVar("T")


def _call(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]], *, on_loop: bool = False
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        if on_loop:
            return self._on_loop(method(self._client, *args, **kwargs))
        return self._here(method(self._direct, *args, **kwargs))

    return call


def _iterate(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T]], *, on_loop: bool = False
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @functools.wraps(method)
    def iterate(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        client, run = (self._client, self._on_loop) if on_loop else (self._direct, self._here)
        items = method(client, *args, **kwargs)
        while True:
            try:
                yield run(anext(items))
            except StopAsyncIteration:
                return

    return iterate


class Client:
    """Takes the arguments of ``AsyncClient``. Any number of threads may share one."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        space: str | None = None,
        retry_for: float = 30,
        timeout: float = 30,
    ) -> None:
        self._client = AsyncClient(url, token, space=space, retry_for=retry_for, timeout=timeout)
        self._connections = ThreadTransport(self._client.remote)
        self._direct = self._client.over(self._connections)
        self._loop = new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="blackboard-client", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    @property
    def space(self) -> str | None:
        return self._client.space

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._thread.is_alive():
            self._connections.close()
            self._on_loop(self._shut_down())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _shut_down(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._loop.shutdown_asyncgens()
        await self._client.close()

    def _here(self, call: Awaitable[T]) -> T:
        if not self._thread.is_alive():
            raise closed()
        try:
            next(call.__await__())
        except StopIteration as ended:
            return cast(T, ended.value)
        raise TypeError("Client cannot await anything. Use AsyncClient.")

    def _on_loop(self, call: Awaitable[T]) -> T:
        async def awaiting() -> T:
            return await call

        if not self._thread.is_alive():
            raise closed()
        future = asyncio.run_coroutine_threadsafe(awaiting(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def using(
        self,
        *,
        space: str | None = None,
        token: str | None = None,
        trace_id: str | None = None,
        model: str | None = None,
        headers: Headers = None,
    ) -> Self:
        """A client on the same connections, with these changed. It needs no closing."""
        other = copy.copy(self)
        other._client = self._client.using(
            space=space, token=token, trace_id=trace_id, model=model, headers=headers
        )
        other._direct = other._client.over(self._connections)
        return other

    def path(self, *parts: str) -> str:
        return self._client.path(*parts)

    def request(
        self, method: str, path: str, body: object = UNSET, *, params: Params = None, headers: Headers = None
    ) -> Any:
        return self._here(self._direct.request(method, path, body, params=params, headers=headers))

    def take(
        self, template: Fields, *, where: Fields | None = None, wait: float | None = None, lease: float = 30
    ) -> AbstractContextManager[Held]:
        return self._hold(self._client.take(template, where=where, wait=wait, lease=lease))

    def take_step(self, *, wait: float | None = None, lease: float = 30) -> AbstractContextManager[Step]:
        return self._hold(self._client.take_step(wait=wait, lease=lease))

    @contextmanager
    def _hold(self, taking: AbstractAsyncContextManager[T]) -> Iterator[T]:
        held = self._on_loop(taking.__aenter__())
        try:
            yield held
        except BaseException as error:
            self._on_loop(taking.__aexit__(type(error), error, error.__traceback__))
            raise
        self._on_loop(taking.__aexit__(None, None, None))

    get = _call(AsyncClient.get)
    find = _call(AsyncClient.find)
    put = _call(AsyncClient.put)
    update = _call(AsyncClient.update)
    delete = _call(AsyncClient.delete)
    entries = _call(AsyncClient.entries)
    page = _call(AsyncClient.page)
    txn = _call(AsyncClient.txn)
    confirm = _call(AsyncClient.confirm)
    rollback = _call(AsyncClient.rollback)
    put_file = _call(AsyncClient.put_file, on_loop=True)
    get_file = _call(AsyncClient.get_file, on_loop=True)
    read_file = _iterate(AsyncClient.read_file, on_loop=True)
    events = _call(AsyncClient.events)
    watch = _iterate(AsyncClient.watch)
    watch_pages = _iterate(AsyncClient.watch_pages)
    put_tuple = _call(AsyncClient.put_tuple)
    read_tuple = _call(AsyncClient.read_tuple)
    ask = _call(AsyncClient.ask)
    question = _call(AsyncClient.question)
    opine = _call(AsyncClient.opine)
    work = _call(AsyncClient.work)
    submit = _call(AsyncClient.submit)
    task = _call(AsyncClient.task)
    cancel_task = _call(AsyncClient.cancel_task)
    retry_task = _call(AsyncClient.retry_task)
    next_step = _call(AsyncClient.next_step)
    results = _call(AsyncClient.results, on_loop=True)
    send = _call(AsyncClient.send)
    call = _call(AsyncClient.call)
    reply = _call(AsyncClient.reply)
    message = _call(AsyncClient.message)
    messages = _call(AsyncClient.messages)
    mark = _call(AsyncClient.mark)
    unpack = _call(AsyncClient.unpack)
