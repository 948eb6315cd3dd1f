"""The demo's story, from starting the servers to the verdict."""

import random
import sys
import time
from collections.abc import Mapping
from contextlib import closing

from demo.audit import audit
from demo.progress import Progress
from demo.shop import Shop
from testbed import ROOT
from testbed.process import Txflow, drain
from testbed.servers import Kafka, Postgres

FLOW_FILE = ROOT / "examples" / "orders.yaml"
EARLY_ORDERS = 1000
KILLS = 4
BUSY_S = 2
PATIENCE_S = 60


def watch_until_busy(txflow: Txflow, progress: Progress) -> None:
    """Returns once newer orders have gone all the way for a while, so that each kill interrupts real work."""
    earlier_orders, deadline = progress.counts.orders, time.monotonic() + PATIENCE_S
    busy_s = 0
    while busy_s < BUSY_S:
        time.sleep(1)
        progress.show()
        busy_s += progress.counts.invoice_events > earlier_orders
        if not txflow.running:
            raise txflow.failure(f"exited with status {txflow.wait()}")
        if time.monotonic() > deadline:
            raise txflow.failure(f"did not catch up in {PATIENCE_S} s")
    time.sleep(random.uniform(0, 0.5))


def trade_through_kills(shop: Shop, progress: Progress, env: Mapping[str, str]) -> None:
    progress.show("orders from before txflow's first start; starting it")
    with shop, Txflow(FLOW_FILE, env=env) as txflow:
        for kill in range(1, KILLS + 1):
            watch_until_busy(txflow, progress)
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
        with closing(Progress(kafka, postgres)) as progress:
            trade_through_kills(shop, progress, {"SHOP_URL": postgres.url(), "KAFKA": kafka.brokers})
        print("\nAn independent client reads the tables and both topics:\n")
        clean = audit(kafka, postgres)
    print(f"\nAfter {KILLS} kills, nothing is lost, duplicated or reordered." if clean else "\nThe audit FAILED.")
    return 0 if clean else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (RuntimeError, OSError) as error:
        sys.exit(f"\nThe demo failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
