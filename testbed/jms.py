"""Real JMS clients, in one JVM that lasts for a `with` block. artemis/Client.java says what a message holds."""

import json
import subprocess
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self

from testbed.jvm import ARTEMIS_POM, class_path, jdk_program
from testbed.servers.amqp import NETTY, AmqpBroker
from testbed.servers.kafka import MODEST_JVM


class Jms:
    def __enter__(self) -> Self:
        silent = "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"
        java = [jdk_program("java"), *MODEST_JVM, *NETTY, silent, "-cp", class_path(ARTEMIS_POM)]
        command = [*map(str, java), str(ARTEMIS_POM.parent / "Client.java")]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        self._lock = threading.Lock()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def _ask(self, broker: AmqpBroker, queue: str, url: str | None, **more: object) -> list[Any]:
        assert self._process.stdin and self._process.stdout
        transacted = broker.has_transactions and "send" in more
        request = {"url": url or broker.url, "queue": broker.address(queue), "transacted": transacted, **more}
        with self._lock:
            print(json.dumps(request), file=self._process.stdin, flush=True)
            answer = json.loads(self._process.stdout.readline())
        if not isinstance(answer, list):
            raise RuntimeError(f"the JMS client failed on {queue}: {answer['error']}")
        return answer

    def send(
        self, broker: AmqpBroker, queue: str, messages: Iterable[Mapping[str, object]], url: str | None = None
    ) -> list[str]:
        """Gives their ids."""
        return self._ask(broker, queue, url, send=list(messages))

    def take(self, broker: AmqpBroker, queue: str, url: str | None = None) -> list[dict[str, Any]]:
        """Consumes all that the broker has for it now."""
        return self._ask(broker, queue, url)
