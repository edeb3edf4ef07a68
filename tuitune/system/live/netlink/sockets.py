"""Talks to the kernel through pyroute2. Importing this is slow."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from pyroute2.netlink import NLA_F_NESTED, NLM_F_DUMP, NLM_F_REQUEST, genlmsg, nla
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.generic import AsyncGenericNetlinkSocket

from tuitune.system.files import os_error

Answer = TypeVar("Answer")
# pyroute2 has no type annotations.
Message = Any

# An attribute's number, to its name and pyroute2's type for it or, when it is a nest, its own attributes.
Attributes = Mapping[int, tuple[str, "str | Attributes"]]


def ask(conversation: Callable[[], Awaitable[Answer]], otherwise: Answer) -> Answer:
    """A refusal or a missing kernel feature is `otherwise`."""
    try:
        return converse(conversation)
    except OSError:
        return otherwise


def converse(conversation: Callable[[], Awaitable[Answer]]) -> Answer:
    """Works from any thread, inside an event loop or not. Raises OSError."""

    async def run() -> Answer:
        try:
            return await conversation()
        except NetlinkError as error:
            raise os_error(error.code) from None

    # pyroute2 needs an event loop of its own, and keeps state for each thread that has used it.
    with ThreadPoolExecutor(1, "tuitune-netlink") as thread:
        return thread.submit(lambda: asyncio.run(run())).result()


def message_type(attributes: Attributes, base: type = genlmsg) -> type:
    """pyroute2 knows few generic families, but decodes any that is described to it."""
    members: dict[str, object] = {}
    rows = []
    for number in range(max(attributes) + 1):
        name, kind = attributes.get(number, (f"unused{number}", "none"))
        if isinstance(kind, str):
            rows.append((number, name, kind, 0))
        else:
            members[f"{name}_nest"] = message_type(kind, nla)
            rows.append((number, name, f"{name}_nest", NLA_F_NESTED))
    return type("described", (base,), {**members, "nla_map": tuple(rows)})


class Family:
    """An open socket to one family of generic netlink."""

    def __init__(self, socket: Any) -> None:
        self._socket = socket

    async def request(self, kind: type, command: int, attributes: Mapping[str, object]) -> Message:
        return (await self._send(kind, command, attributes, NLM_F_REQUEST))[0]

    async def dump(self, kind: type, command: int) -> list[Message]:
        return await self._send(kind, command, {}, NLM_F_REQUEST | NLM_F_DUMP)

    async def _send(self, kind: type, command: int, attributes: Mapping[str, object], flags: int) -> list[Message]:
        message = kind()
        message.update(cmd=command, version=1, attrs=list(attributes.items()))
        self._socket.marshal.msg_map[self._socket.prid] = kind
        return [reply async for reply in await self._socket.nlm_request(message, self._socket.prid, flags)]


@asynccontextmanager
async def open_family(name: str) -> AsyncIterator[Family]:
    socket = AsyncGenericNetlinkSocket()
    socket.module_err_level = "debug"  # an old kernel without the family is no error
    try:
        await socket.bind(name, genlmsg)
        yield Family(socket)
    finally:
        socket.close()
