"""`make demo`: examples/embedded.yaml on SQLite. It needs no server, and only Python's standard library."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from demo.books import Books
from demo.customers import Customers
from demo.progress import Progress
from demo.story import KILLS, tell, verdict, watch_until_busy
from testbed import ROOT
from testbed.ports import LOOPBACK, reserve_port
from testbed.process import Txflow, drain

FLOW_FILE = ROOT / "examples" / "embedded.yaml"
TICK_S = 0.25


def main() -> int:
    print(f"Customers order over HTTP, while txflow runs {FLOW_FILE.relative_to(ROOT)} on SQLite and is killed.")
    with ExitStack() as cleanup:
        database = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="txflow-demo-"))) / "shop.db"
        address = f"{LOOPBACK}:{reserve_port()}"
        env = {"SHOP_DB": database, "LISTEN": address}
        txflow = cleanup.enter_context(Txflow(FLOW_FILE, env=env)).wait_ready()
        books = cleanup.enter_context(closing(Books(database)))
        progress = Progress(books.count)
        with Customers(address) as customers:
            for _ in range(KILLS):
                watch_until_busy(txflow, progress, TICK_S)
                txflow.kill()
                progress.show("kill -9, and a new start; customers repeat what was not answered")
                txflow.restart()
            watch_until_busy(txflow, progress, TICK_S)
        txflow.terminate()
        drain(FLOW_FILE, "--flow", "billing", env=env)
        progress.show("the shop closes; txflow run --drain")
        print(f"\nOrders that committed but lost their answer, and were recognised: {len(customers.repeats)}.")
        print("An independent client compares the customers' receipts with the tables and both queues:\n")
        return verdict(len(customers.confirmed), books.audit(customers.confirmed))


if __name__ == "__main__":
    tell(main)
