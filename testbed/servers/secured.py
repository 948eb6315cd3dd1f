"""Servers as a provider runs them: encrypted, with passwords, and closed to whoever has been granted nothing.

The ways in that the other tests use stay open, for the administrator.
"""

import os
import shlex
import shutil
from pathlib import Path

from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from testbed.child import Child
from testbed.identity import AUDIENCE, ISSUER, Certificate
from testbed.jvm import QUIET, TOOLS_POM, class_path, jdk_program
from testbed.ports import LOOPBACK, reserve_port
from testbed.servers.kafka import MODEST_JVM, Kafka
from testbed.servers.postgres import Postgres

SECURITY = "org.apache.kafka.common.security"
TOOLS = {"topics": "TopicCommand", "acls": "AclCommand"}


class SecuredKafka(Kafka):
    """`secure_brokers` takes SCRAM-SHA-512 and OAUTHBEARER, over TLS."""

    def __init__(self, certificate: Certificate) -> None:
        super().__init__()
        self._certificate = certificate
        self.secure_brokers = f"{LOOPBACK}:{reserve_port()}"

    def _launch(self) -> Child:
        store, keys = self.dir / "store.pem", self.dir / "keys.json"
        store.write_text(self._certificate.key.read_text() + self._certificate.path.read_text())
        keys.write_text(self._certificate.key_set())
        self._jvm_options = [*MODEST_JVM, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}"]
        for key in "listeners", "advertised.listeners":
            self._settings[key] = f"{self._settings[key]},SECURE://{self.secure_brokers}"
        protocols = "listener.security.protocol.map"
        oauth = "listener.name.secure.oauthbearer.sasl"
        self._settings |= {
            protocols: f"{self._settings[protocols]},SECURE:SASL_SSL",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": store,
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
            "connections.max.reauth.ms": 3600_000,  # or until the token expires
            "listener.name.secure.scram-sha-512.sasl.jaas.config": f"{SECURITY}.scram.ScramLoginModule required;",
            f"{oauth}.jaas.config": f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required;",
            f"{oauth}.server.callback.handler.class": f"{SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler",
            "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.clock.skew.seconds": 0,
        }
        return super()._launch()

    def add_user(self, name: str, password: str) -> None:
        mechanism = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        change = UserScramCredentialUpsertion(name, mechanism, password.encode())
        self.admin.alter_user_scram_credentials([change])[name].result()


def write_kafka_tools(folder: Path) -> None:
    """The scripts of Kafka's distribution that an administrator has on PATH."""
    java = [str(jdk_program("java")), *MODEST_JVM, QUIET, "-cp", class_path(TOOLS_POM)]
    for name, main in TOOLS.items():
        script = folder / f"kafka-{name}.sh"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(java)} org.apache.kafka.tools.{main} "$@"\n')
        script.chmod(0o755)


def require_tls(postgres: Postgres, certificate: Certificate) -> None:
    """From now on every role but the superuser needs TLS and a password."""
    data = postgres.dir / "data"
    for source, name in (certificate.path, "server.crt"), (certificate.key, "server.key"):
        shutil.copy(source, data / name)
        os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
    rules = [f"host all postgres {LOOPBACK}/32 trust", f"hostssl all all {LOOPBACK}/32 scram-sha-256"]
    (data / "pg_hba.conf").write_text("\n".join(rules))
    with postgres.connect() as db:
        db.execute("ALTER SYSTEM SET ssl = on")
    postgres.kill()
    postgres.start()
