"""Debezium connectors for a world's database, and the flows imported from them."""

import json

from testbed.servers.connect import outbox_connector

JSON = "org.apache.kafka.connect.json.JsonConverter"
PASSWORD = {"DATABASE_PASSWORD": "it's a \\ secret"}


def router(**options):
    return {f"transforms.outbox.{name.replace('_', '.')}": value for name, value in options.items()}


def as_json(*, schemas):
    return {
        f"{part}.converter{key}": value
        for part in ("key", "value")
        for key, value in (("", JSON), (".schemas.enable", str(schemas).lower()))
    }


def connector(world, options=None, *, name="", table="outbox"):
    """It routes an `aggregatetype` to the world's topic of that name."""
    return {
        **outbox_connector(world.postgres, world.database, world.name + name, table),
        **router(route_topic_replacement=world.named("${routedByValue}")),
        **(options or {}),
    }


def make_slot(world, config, slot=None):
    publication = config["publication.name"]
    if not world.sql("SELECT 1 FROM pg_publication WHERE pubname = %s", publication):
        world.sql(f"CREATE PUBLICATION {publication} FOR ALL TABLES")
    world.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", slot or config["slot.name"])


def run_import(world, config, offset=None):
    path = world.folder / "connector.json"
    path.write_text(json.dumps({"name": config.get("slot.name", "outbox"), "config": config}))
    options = ["--brokers", world.kafka.brokers]
    if offset is not None:
        options += ["--offset", world.folder / "offset.json"]
        options[-1].write_text(json.dumps(offset))
    return world.command("import", "debezium", path, *options)


def imported(world, config, offset=None):
    """The flow file of a connector that must raise no warning."""
    result = run_import(world, config, offset)
    assert (result.returncode, result.stderr) == (0, "")
    path = world.folder / f"{config['slot.name']}.yaml"
    path.write_text(result.stdout)
    return path
