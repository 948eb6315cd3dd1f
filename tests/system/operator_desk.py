"""What an operator does with a running txflow."""

import json
import re
import urllib.error
import urllib.request

ADMIN = "admin: {listen: 0}\n"


class Admin:
    def __init__(self, txflow):
        self.txflow = txflow
        pattern = r"the status page is at (http://[\d.:]+)"
        txflow.wait_until("the admin listener", lambda: re.search(pattern, txflow.log))
        self.url = re.findall(pattern, txflow.log)[-1]

    def get(self, path, **options):
        try:
            with urllib.request.urlopen(urllib.request.Request(self.url + path, **options), timeout=30) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code, refusal.read().decode()

    def metrics(self):
        """By name and labels, with the flow's name cut to its last part."""
        samples = [line.rsplit(" ", 1) for line in self.get("/metrics")[1].splitlines() if not line.startswith("#")]
        return {
            re.sub(r'flow="t\w+-(\w+)"', r"\1", name).removeprefix("txflow_"): float(value) for name, value in samples
        }

    def flows(self):
        return {flow["name"].split("-")[-1]: flow for flow in json.loads(self.get("/status.json")[1])["flows"]}

    def await_metrics(self, wanted):
        try:
            self.txflow.wait_until(
                f"the metrics {wanted}", lambda: wanted.items() <= self.metrics().items(), interval=0.2
            )
        except TimeoutError as timeout:
            raise AssertionError(self.metrics()) from timeout
