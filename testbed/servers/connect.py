"""A distributed Kafka Connect worker with Debezium's PostgreSQL connector."""

import http.client
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from testbed import ROOT
from testbed.child import Child
from testbed.jvm import class_path, jdk_program, write_properties
from testbed.ports import LOOPBACK, reserve_port
from testbed.servers.kafka import Kafka
from testbed.servers.postgres import Postgres

STRING_CONVERTER = "org.apache.kafka.connect.storage.StringConverter"


def debezium_jars() -> str:
    return class_path(ROOT / "testbed" / "debezium" / "pom.xml")


def outbox_connector(postgres: Postgres, database: str, name: str, table: str) -> dict[str, object]:
    """The least that an outbox connector has. Its slot and publication are called `name`, and must exist."""
    return {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": LOOPBACK,
        "database.port": postgres.port,
        "database.user": "postgres",
        "database.password": "",
        "database.dbname": database,
        "topic.prefix": name,
        "plugin.name": "pgoutput",
        "slot.name": name,
        "publication.name": name,
        "publication.autocreate.mode": "disabled",
        "table.include.list": f"public.{table}",
        "snapshot.mode": "no_data",
        "key.converter": STRING_CONVERTER,
        "value.converter": STRING_CONVERTER,
        "transforms": "outbox",
        "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
    }


class Connect:
    """It starts at once, and runs until `process` is killed."""

    def __init__(
        self, kafka: Kafka, name: str, folder: Path, jvm_options: Sequence[str], *, exactly_once: bool = False
    ) -> None:
        self._port = reserve_port()
        settings: dict[str, object] = {
            "bootstrap.servers": kafka.brokers,
            "group.id": name,
            "listeners": f"http://{LOOPBACK}:{self._port}",
            "key.converter": STRING_CONVERTER,
            "value.converter": STRING_CONVERTER,
            "plugin.discovery": "service_load",
            "exactly.once.source.support": "enabled" if exactly_once else "disabled",
            "offset.storage.partitions": 1,
            "status.storage.partitions": 1,
        }
        for store in ("config", "offset", "status"):
            settings |= {f"{store}.storage.topic": f"{name}-{store}", f"{store}.storage.replication.factor": 1}
        config = write_properties(folder / "worker.properties", settings)
        java = [jdk_program("java"), *jvm_options, "-cp", debezium_jars()]
        self.process = Child(
            [*java, "org.apache.kafka.connect.cli.ConnectDistributed", config], folder / "log", cwd=folder
        )

    def request(self, method: str, path: str, body: object = None) -> object:
        """Tries until the worker accepts it, and gives the answer."""
        answers = []

        def is_accepted() -> bool:
            rest = http.client.HTTPConnection(LOOPBACK, self._port, timeout=60)
            try:
                rest.request(
                    method, path, None if body is None else json.dumps(body), {"Content-Type": "application/json"}
                )
                response = rest.getresponse()
                answers.append(response.read())
            except OSError:
                return False
            finally:
                rest.close()
            if response.status == http.HTTPStatus.BAD_REQUEST:
                raise RuntimeError(f"Kafka Connect refused {method} {path}: {answers[-1]!r}")
            return response.status < http.HTTPStatus.MULTIPLE_CHOICES

        self.process.wait_until(f"Kafka Connect to accept {method} {path}", is_accepted, seconds=180)
        return json.loads(answers[-1] or "null")

    def submit(self, name: str, config: Mapping[str, object]) -> None:
        self.request("PUT", f"/connectors/{name}/config", {key: str(value) for key, value in config.items()})
