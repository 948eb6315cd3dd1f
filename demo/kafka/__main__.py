"""The demo's story, from starting the servers to the verdict."""

from collections.abc import Mapping
from contextlib import closing

from demo.kafka.audit import audit
from demo.kafka.counter import Counter
from demo.kafka.shop import Shop
from demo.progress import Progress
from demo.story import KILLS, tell, verdict, watch_until_busy
from testbed import ROOT
from testbed.process import Txflow, drain
from testbed.servers import Kafka, Postgres

FLOW_FILE = ROOT / "examples" / "orders.yaml"
EARLY_ORDERS = 1000
TICK_S = 1


def trade_through_kills(shop: Shop, progress: Progress, env: Mapping[str, str]) -> None:
    progress.show("orders from before txflow's first start; starting it")
    with shop, Txflow(FLOW_FILE, env=env) as txflow:
        for kill in range(1, KILLS + 1):
            watch_until_busy(txflow, progress, TICK_S)
            txflow.kill()
            if kill < KILLS:
                progress.show("kill -9, and a new start; billing waits out its group's 6 s session")
                txflow.restart()
    progress.show("kill -9; the shop closes; txflow run --drain")
    drain(FLOW_FILE, env=env)
    progress.show("drained")


def main() -> int:
    print("Starting Kafka and PostgreSQL on loopback.", flush=True)
    with Kafka() as kafka, Postgres() as postgres:
        print(f"A shop writes orders and outbox rows, while txflow runs {FLOW_FILE.relative_to(ROOT)} and is killed.")
        shop = Shop(postgres)
        for _ in range(EARLY_ORDERS):
            shop.place_order()
        with closing(Counter(kafka, postgres)) as counter:
            trade_through_kills(shop, Progress(counter.count), {"SHOP_URL": postgres.url(), "KAFKA": kafka.brokers})
        print("\nAn independent client reads the tables and both topics:\n")
        return verdict(*audit(kafka, postgres))


if __name__ == "__main__":
    tell(main)
