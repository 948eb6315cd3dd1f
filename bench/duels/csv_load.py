"""A large CSV file into a table, against psql's \\copy."""

import os
import random
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.duels.duel import SCALE, require
from bench.duels.on_postgres import PostgresDuel
from bench.duels.stopwatch import Lap, time_to_exit
from bench.idle import Idle, measure_idle
from bench.throughput import Throughput
from testbed.servers.postgres import postgres_program

SIZE = int(1e9 * SCALE)
BLOCK = 10_000  # rows, which repeat under new ids
HEADER = b"id,customer,placed_at,sku,quantity,amount,address,note\n"
COLUMNS = """id bigint PRIMARY KEY, customer text, placed_at timestamptz, sku text, quantity integer,
    amount numeric(12, 2), address text, note text"""
TOTALS = """SELECT count(*), sum(id), sum(quantity), sum(amount) * 100,
    sum(octet_length(customer) + octet_length(sku) + octet_length(address) + octet_length(note)) FROM sales"""
STREETS = ["Station Road, Leeds", "Hauptstraße, München", "Rue de la Paix, Lyon", "Market Street, San Jose"]
NOTES = ["leave it with the neighbour", "gift wrap, and no invoice", 'ring twice at "Smith"', "weekdays after five"]


def _field(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


def write_sales(path: Path) -> tuple[int, ...]:
    """Rows of about 125 bytes, with quotes, commas and accents. Returns what TOTALS must find."""
    pick = random.Random(0)
    rows, quantities, cents, text_bytes = [], 0, 0, 0
    for number in range(BLOCK):
        customer, sku = f"customer-{pick.randrange(5000)}", f"A-{pick.randrange(90_000):05}"
        address, note = f"{pick.randrange(1, 300)} {pick.choice(STREETS)}", pick.choice(NOTES)
        quantity, price = pick.randrange(1, 10), pick.randrange(100, 100_000)
        placed_at = f"2027-01-02T{pick.randrange(24):02}:{pick.randrange(60):02}:{pick.randrange(60):02}Z"
        fields = [f"@{number:04}", customer, placed_at, sku, str(quantity), f"{price / 100:.2f}", address, note]
        rows.append(",".join(map(_field, fields)) + "\n")
        quantities, cents = quantities + quantity, cents + price
        text_bytes += len((customer + sku + address + note).encode())
    block, blocks = "".join(rows).encode(), 0
    with path.open("wb") as file:
        file.write(HEADER)
        while file.tell() < SIZE:
            blocks += 1
            file.write(block.replace(b"@", b"%d" % blocks))
        file.flush()
        os.fsync(file.fileno())  # or the first contender would share the disk with it
    count = blocks * BLOCK
    return count, count * BLOCK + count * (count - 1) // 2, blocks * quantities, blocks * cents, blocks * text_bytes


class CsvLoad(PostgresDuel):
    baseline = "psql \\copy"
    target = 0.5

    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self._file = self.folder / "sales.csv"
        self._totals = write_sales(self._file)

    def run_txflow(self) -> Throughput:
        self.reset(sales=COLUMNS)
        return self._audited(time_to_exit(partial(self.start_flow, "csv", "--drain")))

    def run_baseline(self) -> Throughput:
        self.reset(sales=COLUMNS)
        copy = f"\\copy sales FROM '{self._file}' WITH (FORMAT csv, HEADER, ENCODING 'UTF8')"
        psql = partial(self.start_tool, postgres_program("psql"), "-X", "-c", copy, self.postgres.url())
        return self._audited(time_to_exit(psql))

    def idle(self) -> Idle:
        self.reset(sales=COLUMNS)
        self._file.unlink()
        return measure_idle(partial(self.start_flow, "csv"))

    def _audited(self, lap: Lap) -> Throughput:
        require("the rows and the sums of their columns", self.numbers(TOTALS), self._totals)
        return lap.throughput(self._totals[0])
