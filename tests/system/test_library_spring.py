"""Real Spring Kafka reads what a handler in C has written."""

import json
import random
import subprocess

import pytest
from listeners import events
from world import Record

from testbed import ROOT
from testbed.jvm import QUIET, class_path, jdk_program

pytest_plugins = ["programs", "listeners"]

COUNT, BAD = 200, (17, 120)
FREE_TO_DIFFER = ("kafka_dlt-exception-", "kafka_dlt-original-consumer-group")


def read_with_spring(world, lines):
    jars = class_path(ROOT / "bench" / "java" / "pom.xml")
    source = ROOT / "tests" / "library" / "SpringReader.java"
    subprocess.run([jdk_program("javac"), "-proc:none", "-cp", jars, "-d", world.folder, source], check=True)
    settings = [QUIET, f"-Dbrokers={world.kafka.brokers}", f"-Dname={world.name}", f"-Dlines={lines}"]
    java = [jdk_program("java"), "-XX:TieredStopAtLevel=1", *settings, "-cp", f"{jars}:{world.folder}", "SpringReader"]
    result = subprocess.run(java, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result.stdout.splitlines()


def comparable(letter):
    headers = [(name, None if name.startswith(FREE_TO_DIFFER) else value) for name, value in letter.headers()]
    return letter.key(), letter.value(), letter.partition(), [each for each in headers if each[0] != "txflow-flow"]


@pytest.mark.long
def test_spring_reads_records_and_dead_letters_and_agrees_on_partitions(listener):
    world, chance = listener.world, random.Random(0)
    for topic, partitions in ("wide", 7), ("spring-wide", 7), ("spring-dlt", 3):
        world.topic(topic, partitions)
    keys = [b"", "größe".encode(), *(chance.randbytes(1 + n % 23) for n in range(COUNT - 2))]
    records = [Record(body, keys[body["n"]], {"trace": "7"}) for body in events(COUNT, dict.fromkeys(BAD, "fail"))]
    listener.given(records, steps="{call: obey, with: {out: @wide}}", partitions=3).drain()

    lines = read_with_spring(world, COUNT + len(BAD))
    seen = [line.split()[1:] for line in lines if line.startswith("record ")]
    assert sorted((int(n), key) for n, key, *_ in seen) == [
        (n, f"x{keys[n].hex()}") for n in range(COUNT) if n not in BAD
    ]
    assert [ours for *_, ours, _ in seen] == [theirs for *_, theirs in seen]
    assert len({theirs for *_, theirs in seen}) == 7

    inputs = {json.loads(record.value())["n"]: record for record in world.read("in")}
    assert {line for line in lines if line.startswith("letter ")} == {
        f"letter {inputs[n].topic()} {inputs[n].partition()} {inputs[n].offset()} {inputs[n].timestamp()[1]} "
        f"CreateTime {listener.name} txflow.Failed boom event {n} failed"
        for n in BAD
    }
    assert sorted(map(comparable, world.read("in-dlt"))) == sorted(map(comparable, world.read("spring-dlt")))
