"""Clients for the `http` input, made of the standard library alone."""

import contextlib
import http.client
import itertools
import json
import re
import socket
import threading
from dataclasses import dataclass

from testbed.ports import LOOPBACK

LISTENING = r"listening on https?://127\.0\.0\.1:(\d+)"
NO_ANSWER = (OSError, http.client.HTTPException)


@dataclass(frozen=True)
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def fault(self):
        return self.status, self.json["code"]


def read_answer(response):
    return Answer(response.status, response.headers, response.read().decode())


def answer_on(connected):
    response = http.client.HTTPResponse(connected)
    response.begin()
    return read_answer(response)


class Client:
    """Talks to the port that txflow has logged, on a new connection for each request."""

    def __init__(self, txflow, tls=None):
        txflow.wait_for_log(LISTENING)
        self.txflow, self.tls = txflow, tls
        self.port = int(re.search(LISTENING, txflow.log)[1])

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(LOOPBACK, self.port, timeout=30, context=self.tls)
        return http.client.HTTPConnection(LOOPBACK, self.port, timeout=30)

    def socket(self):
        return socket.create_connection((LOOPBACK, self.port), timeout=10)

    def request(self, method, path, body=None, headers=None):
        """A dict goes as JSON, and an iterator in chunks."""
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
            return read_answer(connection.getresponse())

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.request("POST", path, body, headers)


def serve(world, text, env=None):
    return Client(world.start(world.flow_file(text), env=env).wait_ready())


class Crowd:
    """Posts numbered orders on many connections, until its `with` block ends or the server goes away."""

    def __init__(self, client, first_id=0, connections=16):
        self.statuses = {}  # by id; None for an order that got no answer
        self._client, self._ids, self._leaving = client, itertools.count(first_id), False
        self._threads = [threading.Thread(target=self._order) for _ in range(connections)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._leaving = True
        for thread in self._threads:
            thread.join()

    def _order(self):
        with contextlib.closing(self._client.connect()) as connection, contextlib.suppress(*NO_ANSWER):
            while not self._leaving:
                number = next(self._ids)
                self.statuses[number] = None
                connection.request("POST", "/orders", json.dumps({"id": number, "amount": 1}).encode())
                self.statuses[number] = read_answer(connection.getresponse()).status

    def given(self, status):
        return {number for number, actual in self.statuses.copy().items() if actual == status}

    def await_more(self, count):
        goal = len(self.given(201)) + count
        self._client.txflow.wait_until(f"{count} more orders", lambda: len(self.given(201)) >= goal, interval=0.01)
