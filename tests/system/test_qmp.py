"""Against small servers in this process. The lab asks a real QEMU."""

import json
import os
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from tuitune.system.live import qmp
from tuitune.system.live.services import LiveServices

GREETING = {"QMP": {"version": {}, "capabilities": []}}
ANSWERS = {
    "qmp_capabilities": {"return": {}},
    "query-cpus-fast": {"return": [{"cpu-index": 0, "thread-id": 11}]},
    "query-iothreads": {"return": [{"id": "io", "thread-id": 12}]},
}


@pytest.fixture
def listener(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("my vm.qmp")
        server.listen()
        server.settimeout(30)
        yield server


def converse(listener, greeting, answers):
    """Returns once the client has hung up."""

    def serve():
        with suppress(ConnectionError), listener.accept()[0] as connection:
            connection.sendall(greeting)
            while request := connection.recv(4096):
                message = json.loads(request)
                reply = {**answers[message["execute"]], **({"id": message["id"]} if "id" in message else {})}
                connection.sendall(json.dumps(reply).encode() + b"\n")

    server = threading.Thread(target=serve)
    server.start()
    answer = qmp.query_threads(os.getpid(), listener.getsockname())
    server.join(30)
    assert not server.is_alive()
    return answer


def is_knocked_on(listener):
    return bool(select.select([listener], [], [], 0)[0])


def test_it_asks_and_hangs_up(listener, monkeypatch):
    monkeypatch.setattr(qmp, "_SECONDS", 30)
    assert converse(listener, json.dumps(GREETING).encode() + b"\n", ANSWERS) == ({0: 11}, {"io": 12})


@pytest.mark.parametrize("greeting", [b"", b"(qemu) \n", b"[1]\n"])
def test_silence_or_nonsense_is_no_answer(listener, greeting, capfd):
    assert converse(listener, greeting, ANSWERS) is None
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("reply", [{"error": {"class": "X", "desc": "no"}}, {"return": 5}, {"return": [{}]}, {}])
def test_a_strange_reply_is_no_answer(listener, reply):
    assert converse(listener, json.dumps(GREETING).encode() + b"\n", {**ANSWERS, "query-iothreads": reply}) is None


def test_a_socket_that_the_process_does_not_hold_is_not_touched(listener):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert qmp.query_threads(other.pid, listener.getsockname()) is None
        other.communicate(b"\n")
    assert not is_knocked_on(listener)


def test_a_monitor_with_a_client_is_not_touched(listener):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(listener.getsockname())
        with listener.accept()[0]:
            assert qmp.query_threads(os.getpid(), listener.getsockname()) is None
    assert not is_knocked_on(listener)


def test_a_link_in_the_socket_s_place_is_not_followed(listener):
    with socket.socket(socket.AF_UNIX) as other:
        other.bind("other.sock")
        other.listen()
        os.unlink(listener.getsockname())
        os.symlink("other.sock", listener.getsockname())
        assert qmp.query_threads(os.getpid(), listener.getsockname()) is None
        assert not is_knocked_on(other)


def test_established_connections_are_listed():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        expected = (os.getpid(), client.getsockname()[1], *server.getsockname())
        assert expected in LiveServices().connections(frozenset({os.getpid()}))
