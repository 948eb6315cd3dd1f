"""Values from the environment or from `${file:}` are never printed."""

import pytest
from world import RESOURCES

from testbed.ports import LOOPBACK, reserve_port

SECRET = "hunter2xyzzy"
FLOW = "flows:\n  main:\n    input: {receive: a}\n    steps: [sql: SELECT 1]\n"
MISUSES = {
    "number": (FLOW + "    workers: ${SECRET}", SECRET),
    "choice": (FLOW + "    failure: ${SECRET}", SECRET),
    "long choice": (FLOW + "    failure: ${SECRET}", SECRET * 100),
    "long number": (FLOW + "    workers: ${SECRET}", SECRET * 100),
    "name": (FLOW + "    id: ${SECRET}", f"{SECRET}\n\tü!"),
    "topic": (FLOW.replace("{receive: a}", "{receive: '${SECRET}'}"), f"{SECRET} !"),
    "url": (RESOURCES.replace("DATABASE_URL", "SECRET"), f"postgresql://me:{SECRET}%zz@{LOOPBACK}/shop"),
    "password with @": (RESOURCES.replace("DATABASE_URL", "SECRET"), f"postgresql://me:a@{SECRET}@{LOOPBACK}/shop"),
    "property": (RESOURCES + "    properties:\n      compression.type: ${SECRET}", SECRET),
    "property that is a list": (RESOURCES + "    properties:\n      debug: ${SECRET}", f"broker,{SECRET}"),
}


@pytest.mark.parametrize("case", MISUSES)
def test_an_error_in_the_file_does_not_show_the_value(world, case):
    text, value = MISUSES[case]
    (world.folder / "secret").write_text(value + "\n")
    for reference in ("${SECRET}", f"${{file:{world.folder}/secret}}"):
        result = world.command("check", world.flow_file(text.replace("${SECRET}", reference)), env={"SECRET": value})
        assert result.returncode == 2
        assert SECRET not in result.stdout + result.stderr


def test_a_failed_connection_does_not_show_the_password(world):
    nobody = f"{LOOPBACK}:{reserve_port()}"
    properties = "    properties:\n      sasl.password: ${SECRET}\n      debug: all\nlog: {level: debug}\n"
    file = world.flow_file(RESOURCES + properties + FLOW.replace("receive: a", "receive: @in"))
    env = {"DATABASE_URL": f"postgresql://me:{SECRET}@{nobody}/shop", "SECRET": SECRET}
    txflow = world.start(file, env=env)
    txflow.wait_for_log('waiting.*database "db"')
    assert txflow.terminate() == 0
    checks = [world.command("check", file, "--connect", *options, env=env) for options in ([], ["--json"])]
    assert [check.returncode for check in checks] == [1, 1]
    assert SECRET not in txflow.log + "".join(check.stdout + check.stderr for check in checks)


@pytest.mark.parametrize("value", [SECRET, SECRET * 100], ids=["short", "long"])
def test_logs_and_dead_letters_show_the_reference_and_not_the_value(world, value):
    world.topic("in")
    world.produce("in", [1, 2])
    (world.folder / "token").write_bytes(f"\ufefffile-{value}\r\n".encode())
    file = world.flow_file(f"""
        flows:
          @main:
            input: {{receive: @in}}
            retry: {{attempts: 2, backoff: 1ms}}
            steps:
              - log: using ${{SECRET}} and ${{file:{world.folder}/token}}.
              - throw: refused ${{SECRET}}
        """)
    log = world.drain(file, env={"SECRET": value})
    letters = world.read("in-dlt")
    assert f"using ${{SECRET}} and ${{file:{world.folder}/token}}." in log
    assert len(letters) == 2
    assert SECRET not in log + str([letter.headers() for letter in letters])


def test_a_value_that_an_expression_reads_from_the_environment_is_not_printed(world):
    world.topic("in")
    world.produce("in", [1])
    file = world.flow_file("""
        flows:
          @main:
            input: {receive: @in}
            steps:
              - set: {vars.token: env.SECRET}
              - sql: SELECT :vars.token::int
        """)
    log = world.drain(file, env={"SECRET": SECRET})
    (letter,) = world.read("in-dlt")
    assert SECRET not in log + str(letter.headers())


def test_check_shows_the_reference_for_a_name(world):
    file = world.flow_file(FLOW.replace("{receive: a}", "{receive: '${SECRET}'}"))
    for options in ([], ["--json"], ["--connect"]):
        result = world.command("check", file, *options, env={"SECRET": SECRET})
        assert "${SECRET}-dlt" in result.stdout
        assert SECRET not in result.stdout + result.stderr
