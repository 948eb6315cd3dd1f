"""Loopback proxies that understand their protocol, and ask a hook what to do with each frame.

To lose the reply to the next commit:

    lost_reply = Trigger(lambda frame: frame.tag == "COMMIT", Verdict.CUT)
    with PostgresProxy(postgres, lost_reply) as proxy:
        ...  # run txflow against proxy.url()
        lost_reply.wait()
"""

from testbed.proxies.core import Frame, Verdict
from testbed.proxies.kafka import KafkaFrame, KafkaProxy
from testbed.proxies.postgres import PostgresFrame, PostgresProxy
from testbed.proxies.trigger import Trigger

__all__ = ["Frame", "KafkaFrame", "KafkaProxy", "PostgresFrame", "PostgresProxy", "Trigger", "Verdict"]
