"""Runs the repair commands on a world's flow `main`."""

import json

from testbed.child import Child
from testbed.process import txflow_program
from testbed.waiting import wait_for


class Mender:
    def __init__(self, world, file, flow="main"):
        self.world, self.file, self.flow = world, file, world.named(flow)

    def words(self, command):
        return [*command.split(), self.file, "--flow", self.flow]

    def run(self, command, *options, status=0, env=None):
        """Gives all that it wrote."""
        result = self.world.command(*self.words(command), *options, env=env)
        assert result.returncode == status, f"{self.world.name}: {result.stdout}{result.stderr}"
        return result.stdout + result.stderr

    def start(self, command, *options, env=None):
        log = self.world.folder / f"repair-{len(self.world.processes)}.log"
        child = Child([txflow_program(), *self.words(command), *options], log, env={**self.world.env, **(env or {})})
        self.world.processes.append(child)
        return child

    def letters(self, *filters):
        result = self.world.command(*self.words("dead-letters list"), "--json", *filters)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["letters"]

    def numbers(self, *filters):
        return [json.loads(letter["body"])["n"] for letter in self.letters(*filters)]

    def run_once_stopped(self, command, *options):
        """For after a kill or a freeze, when the flow still counts as running for a while."""
        results = []

        def is_let_in():
            results.append(self.world.command(*self.words(command), *options))
            return "the flow is running" not in results[-1].stderr

        wait_for("the flow to count as stopped", is_let_in, interval=0.5)
        assert results[-1].returncode == 0, results[-1].stderr


def numbers_on(world, topic="out"):
    return [json.loads(record.value())["n"] for record in world.read(topic, await_open=False)]
