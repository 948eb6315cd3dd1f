"""A duel on a PostgreSQL server of its own."""

from contextlib import ExitStack

from bench.duels.duel import Duel
from testbed.servers import Postgres


class PostgresDuel(Duel):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.postgres = cleanup.enter_context(Postgres(benchmark=True))
        self.db = cleanup.enter_context(self.postgres.connect())
        self.env["SHOP_URL"] = self.postgres.url()

    def reset(self, **tables: str) -> None:
        """Leaves these tables, empty, and nothing of an earlier run: neither txflow's state nor dirty pages."""
        self.db.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        for name, columns in tables.items():
            self.db.execute(f"CREATE TABLE {name} ({columns}) WITH (autovacuum_enabled = false)")
        self.db.execute("CHECKPOINT")

    def numbers(self, query: str) -> tuple[int, ...]:
        return tuple(int(value or 0) for value in self.db.execute(query).fetchall()[0])
