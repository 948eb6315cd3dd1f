"""examples/upsert-sink.yaml leaves the latest value of each key."""

import random

from world import Record

from testbed import ROOT


def test_the_table_follows_the_topic(world):
    pick, records, expected = random.Random(0), [Record(None, "never there")], {}
    for n in range(3000):
        key = f"c{pick.randrange(60)}"
        if pick.random() < 0.25:
            records.append(Record(None, key))
            expected.pop(key, None)
        else:
            customer = {"name": f"name {n}", **({"email": f"{n}@example.com"} if n % 2 else {})}
            records.append(Record(customer, key))
            expected[key] = (customer["name"], customer.get("email"))
    env = {"SHOP_URL": world.env["DATABASE_URL"], "TOPIC": world.topic("customers", partitions=4)}
    world.produce("customers", records)
    world.drain(ROOT / "examples" / "upsert-sink.yaml", env=env)
    assert {key: (name, email) for key, name, email in world.sql("SELECT * FROM customers")} == expected
    assert world.read("customers-dlt") == []
