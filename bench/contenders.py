"""How to start txflow and its peers. Each runs in a fresh folder until it is killed."""

import functools
import http.client
import json
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from testbed import ROOT
from testbed.child import Child
from testbed.jvm import QUIET, class_path, jdk_program, write_properties
from testbed.ports import LOOPBACK, reserve_port
from testbed.process import Txflow, drain, txflow_program
from testbed.servers import Kafka, Postgres

HERE = ROOT / "bench"
JVM_OPTIONS = ["-Xms1g", "-Xmx2g", "-XX:+UseParallelGC", QUIET]


@dataclass
class Run:
    """What one contender works on. `name` is that of its consumer group, its slot and any other state."""

    kafka: Kafka
    postgres: Postgres
    name: str
    source: str  # a topic or an outbox table
    out: str
    dir: Path

    def start_java(self, *arguments: object) -> Child:
        return Child([jdk_program("java"), *JVM_OPTIONS, *arguments], self.dir / "log", cwd=self.dir)


class Contender(ABC):
    warms_up = True

    @abstractmethod
    def install(self) -> None:
        """Fetches and compiles whatever it needs, before any clock runs."""

    def claim_slot(self, run: Run) -> None:
        """Called before an outbox's backlog is written."""
        raise NotImplementedError(f"{type(self).__name__} reads no outbox")

    @abstractmethod
    def start(self, run: Run) -> Child: ...


@dataclass
class Flow(Contender):
    """txflow, on a file of flows/."""

    name: str
    warms_up = False

    @property
    def file(self) -> Path:
        return HERE / "flows" / f"{self.name}.yaml"

    @staticmethod
    def variables(run: Run) -> dict[str, str]:
        servers = {"KAFKA": run.kafka.brokers, "SHOP_URL": run.postgres.url()}
        return {**servers, "RUN": run.name, "SOURCE": run.source, "OUT": run.out}

    def install(self) -> None:
        txflow_program()

    def claim_slot(self, run: Run) -> None:
        drain(self.file, env=self.variables(run))

    def start(self, run: Run) -> Txflow:
        return Txflow(self.file, env=self.variables(run), log_file=run.dir / "log")


@functools.cache
def compile_java_peers() -> str:
    """Returns their class path."""
    jars, classes = class_path(HERE / "java" / "pom.xml"), ROOT / "build" / "bench"
    javac = [jdk_program("javac"), "-proc:none", "-cp", jars, "-d", classes, HERE / "java" / "Peer.java"]
    subprocess.run(list(map(str, javac)), check=True)
    return f"{classes}:{jars}"


@dataclass
class Java(Contender):
    """One of the programs in java/Peer.java."""

    peer: str
    settings: Mapping[str, object]

    def install(self) -> None:
        compile_java_peers()

    def start(self, run: Run) -> Child:
        settings = {
            "name": run.name,
            "in": run.source,
            "out": run.out,
            "brokers": run.kafka.brokers,
            "db": f"jdbc:postgresql://{LOOPBACK}:{run.postgres.port}/postgres",
            **self.settings,
        }
        properties = [f"-D{key}={value}" for key, value in settings.items()]
        return run.start_java(*properties, "-cp", compile_java_peers(), "Peer", self.peer)


@dataclass
class Debezium(Contender):
    """The outbox event router on a distributed Kafka Connect worker."""

    settings: Mapping[str, object]
    exactly_once: bool

    @staticmethod
    def jars() -> str:
        return class_path(HERE / "debezium" / "pom.xml")

    def install(self) -> None:
        self.jars()

    def claim_slot(self, run: Run) -> None:
        with run.postgres.connect() as db:
            db.execute(f"CREATE PUBLICATION {run.name} FOR TABLE {run.source} WITH (publish = 'insert')")
            db.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [run.name])

    def start(self, run: Run) -> Child:
        port = reserve_port()
        config = write_properties(run.dir / "worker.properties", self._worker(run, port))
        process = run.start_java("-cp", self.jars(), "org.apache.kafka.connect.cli.ConnectDistributed", config)
        process.wait_until("Kafka Connect to accept the connector", lambda: self._submit(run, port))
        return process

    def _worker(self, run: Run, port: int) -> dict[str, object]:
        settings: dict[str, object] = {
            "bootstrap.servers": run.kafka.brokers,
            "group.id": run.name,
            "listeners": f"http://{LOOPBACK}:{port}",
            "key.converter": "org.apache.kafka.connect.storage.StringConverter",
            "value.converter": "org.apache.kafka.connect.storage.StringConverter",
            "plugin.discovery": "service_load",
            "exactly.once.source.support": "enabled" if self.exactly_once else "disabled",
            "offset.storage.partitions": 1,
            "status.storage.partitions": 1,
        }
        for store in ("config", "offset", "status"):
            settings |= {f"{store}.storage.topic": f"{run.name}-{store}", f"{store}.storage.replication.factor": 1}
        return settings

    def _connector(self, run: Run) -> dict[str, object]:
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": LOOPBACK,
            "database.port": run.postgres.port,
            "database.user": "postgres",
            "database.password": "",
            "database.dbname": "postgres",
            "topic.prefix": run.name,
            "plugin.name": "pgoutput",
            "slot.name": run.name,
            "publication.name": run.name,
            "publication.autocreate.mode": "disabled",
            "table.include.list": f"public.{run.source}",
            "snapshot.mode": "no_data",
            "transforms": "outbox",
            "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
            "transforms.outbox.route.topic.replacement": run.out,
            **self.settings,
        }

    def _submit(self, run: Run, port: int) -> bool:
        body = json.dumps({key: str(value) for key, value in self._connector(run).items()})
        rest = http.client.HTTPConnection(LOOPBACK, port, timeout=60)
        try:
            rest.request("PUT", f"/connectors/{run.name}/config", body, {"Content-Type": "application/json"})
            return rest.getresponse().status < http.HTTPStatus.MULTIPLE_CHOICES
        except OSError:
            return False
        finally:
            rest.close()
