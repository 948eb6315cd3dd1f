"""Customers who order over HTTP, and repeat a request until it is answered."""

import http.client
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Self

from demo.story import PATIENCE_S, Entry

CUSTOMERS = 8
PAUSE_S = 0.002


class Customers:
    """They order in the background for the length of a `with` block. Each waits for one order before the next."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._closing, self._abandoned = threading.Event(), threading.Event()
        self._threads = ThreadPoolExecutor(CUSTOMERS)
        self.confirmed: list[Entry] = []
        self.repeats: list[int] = []  # orders that had committed when a kill took their answer

    def __enter__(self) -> Self:
        self._shopping = [self._threads.submit(self._shop, number) for number in range(1, CUSTOMERS + 1)]
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._closing.set()
        if failure:
            self._abandoned.set()
            return
        for customer in self._shopping:
            customer.result()

    def _shop(self, number: int) -> None:
        customer = f"customer-{number}"
        with closing(http.client.HTTPConnection(self._address, timeout=PATIENCE_S)) as connection:
            for order_id in itertools.count(number, CUSTOMERS):
                if self._closing.wait(PAUSE_S):
                    return
                amount = order_id % 97 + 1
                status = self._post(connection, order_id, {"id": order_id, "customer": customer, "amount": amount})
                if status not in (200, 201):
                    raise RuntimeError(f"order {order_id} was answered with status {status}")
                self.confirmed.append((customer, (order_id, amount)))
                if status == 200:
                    self.repeats.append(order_id)

    def _post(self, connection: http.client.HTTPConnection, order_id: int, order: object) -> int:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline and not self._abandoned.is_set():
            try:
                connection.request("POST", "/orders", json.dumps(order).encode(), {"Idempotency-Key": str(order_id)})
                response = connection.getresponse()
                response.read()
                return response.status
            except OSError, http.client.HTTPException:
                connection.close()
                time.sleep(PAUSE_S)
        raise RuntimeError(f"order {order_id} got no answer")
