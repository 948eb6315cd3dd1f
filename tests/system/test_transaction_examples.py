"""Runs examples/saga.yaml and examples/audit-trail.yaml."""

import contextlib
import json

from partner import Answer, Partner

from testbed import ROOT

pytest_plugins = ["sites"]


def test_the_saga_refunds_a_charge_whose_seat_is_gone_also_through_a_kill_and_a_failed_refund(sqlite_site):
    charges, refunds = {}, []

    def pay(call):
        if call.path != "/charges":
            refunds.append((call.path, call.headers["Idempotency-Key"]))
            return Answer(503 if len(refunds) == 1 else 200)
        if call.body["amount"] > 100:
            return Answer(402)
        charge = charges.setdefault(call.headers["Idempotency-Key"], f"c{len(charges) + 1}")
        if charge == "c2":
            payments.hold(call)
        return Answer(201, json.dumps({"id": charge}).encode())

    with contextlib.closing(Partner().start()) as payments:
        payments.answer = pay
        sqlite_site.file = ROOT / "examples" / "saga.yaml"
        sqlite_site.env.update(PAYMENTS=payments.url, SHOP_DB=sqlite_site.address)
        bookings = [("b1", "12A", 49.9), ("b2", "12A", 49.9), ("b3", "12B", 500), ("b1", "12A", 49.9)]
        messages = [{"id": name, "seat": seat, "amount": amount} for name, seat, amount in bookings]
        sqlite_site.send(*messages, queue="bookings", resource="shop")
        txflow = sqlite_site.start()
        txflow.wait_until("the second charge", lambda: len(charges) == 2)
        txflow.kill()
        payments.released.set()
        sqlite_site.drain()
    outcomes = sorted((each["id"], each["outcome"]) for each in sqlite_site.bodies("outcomes"))
    assert outcomes == [("b1", "booked"), ("b2", "refunded"), ("b3", "declined")]
    assert sqlite_site.rows("SELECT * FROM seats") == [("12A", "b1", "c1")]
    assert charges == {"charge-b1": "c1", "charge-b2": "c2"}
    assert refunds == [("/charges/c2/refund", "refund-b2")] * 2


def test_the_audit_trail_has_every_attempt_and_the_accounts_only_what_committed(sqlite_site):
    sqlite_site.script("DROP TABLE accounts")
    sqlite_site.file = ROOT / "examples" / "audit-trail.yaml"
    sqlite_site.env["BANK_DB"] = sqlite_site.address
    transfers = [{"from": "ann", "to": "bob", "amount": amount} for amount in (30, 500)]
    sqlite_site.send(*transfers, queue="transfers", resource="bank")
    sqlite_site.drain()
    assert sqlite_site.rows("SELECT * FROM accounts ORDER BY name") == [("ann", 70), ("bob", 130)]
    *events, refusal = sqlite_site.rows("SELECT event, detail FROM audit ORDER BY rowid")
    small, large = (("attempted", json.dumps(transfer)) for transfer in transfers)
    assert events == [small, ("done", None), large, large]
    assert refusal[0] == "refused" and "CHECK constraint" in refusal[1]
