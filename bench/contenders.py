"""How to start txflow and its peers. Each runs in a fresh folder until it is killed."""

import functools
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from testbed import ROOT
from testbed.child import Child
from testbed.jvm import QUIET, class_path, jdk_program
from testbed.ports import LOOPBACK
from testbed.process import Txflow, drain, txflow_program
from testbed.servers import Kafka, Postgres
from testbed.servers.connect import Connect, debezium_jars, outbox_connector
from testbed.servers.mariadb import MariaDB

HERE = ROOT / "bench"
LEDGER = "ledger"  # a second database on the same server
SHOP = "shop"  # the database on MariaDB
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
    mariadb: MariaDB | None = None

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
        servers = {"KAFKA": run.kafka.brokers, "SHOP_URL": run.postgres.url(), "LEDGER_URL": run.postgres.url(LEDGER)}
        servers |= {"MARIADB": run.mariadb.connection(SHOP)} if run.mariadb else {}
        return {**servers, "RUN": run.name, "SOURCE": run.source, "OUT": run.out}

    def install(self) -> None:
        txflow_program()

    def claim_slot(self, run: Run) -> None:
        drain(self.file, env=self.variables(run))

    def start(self, run: Run) -> Txflow:
        return Txflow(self.file, env=self.variables(run), log_file=run.dir / "log")


@dataclass
class Program(Contender):
    """txflow through its C API: one of the workloads of program.c."""

    workload: str
    uses: str
    count: int | None = None  # of the transactions that it begins by itself
    warms_up = False

    def install(self) -> None:
        subprocess.run(
            ["cmake", "--build", ROOT / "build", "--target", "bench-program"], check=True, capture_output=True
        )

    def start(self, run: Run) -> Child:
        command = [ROOT / "build" / "bench-program", self.workload, HERE / "flows" / "program.yaml", run.out]
        variables = {**Flow.variables(run), "USES": self.uses}
        return Child([*command, self.count] if self.count else command, run.dir / "log", env=variables)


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
            "ledger": f"jdbc:postgresql://{LOOPBACK}:{run.postgres.port}/{LEDGER}",
            **({"mariadb": f"jdbc:mariadb://{LOOPBACK}:{run.mariadb.port}/{SHOP}"} if run.mariadb else {}),
            **self.settings,
        }
        properties = [f"-D{key}={value}" for key, value in settings.items()]
        return run.start_java(*properties, "-cp", compile_java_peers(), "Peer", self.peer)


@dataclass
class Debezium(Contender):
    """The outbox event router on a distributed Kafka Connect worker."""

    settings: Mapping[str, object]
    exactly_once: bool

    def install(self) -> None:
        debezium_jars()

    def claim_slot(self, run: Run) -> None:
        with run.postgres.connect() as db:
            db.execute(f"CREATE PUBLICATION {run.name} FOR TABLE {run.source} WITH (publish = 'insert')")
            db.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [run.name])

    def start(self, run: Run) -> Child:
        connect = Connect(run.kafka, run.name, run.dir, JVM_OPTIONS, exactly_once=self.exactly_once)
        connector = outbox_connector(run.postgres, "postgres", run.name, run.source)
        connect.submit(run.name, {**connector, "transforms.outbox.route.topic.replacement": run.out, **self.settings})
        return connect.process
