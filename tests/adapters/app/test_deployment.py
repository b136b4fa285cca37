"""Redis over TLS as hosted services offer it, and the files that describe a deployment."""

import json
import re
import subprocess

import pytest
import yaml

from sayso.adapters.app.loading import load_app
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.adapters.cli.doctor.store import CONNECTIONS_PER_PROCESS
from sayso.errors import SetupError
from tests.adapters.cli.conftest import environment, model, own_folder, sayso, slack
from tests.support.paths import ROOT
from tests.support.programs import free_port, require
from tests.support.redis_server import RedisServer

__all__ = ["environment", "model", "own_folder", "sayso", "slack"]


@pytest.fixture
def redis(tmp_path):
    """Its TLS port has a self-signed certificate. The plain one is for the test to look through."""
    certificate, key, port = tmp_path / "redis.crt", tmp_path / "redis.key", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key]
    with RedisServer(tmp_path, *tls, "--tls-auth-clients", "no") as server:
        server.tls_url = f"rediss://127.0.0.1:{port}/0"
        yield server


async def test_a_self_signed_certificate_is_refused_unless_chosen(redis):
    with pytest.raises(SetupError, match=r"\?ssl_cert_reqs=none"):
        async with open_store(Settings.read({"REDIS_URL": redis.tls_url})):
            pass


async def test_two_dynos_answer_through_a_self_signed_redis(sayso, environment, slack, model, redis):
    slack.add_user("UASKER", "Asker")
    slack.add_channel("CGENERAL", "general")
    model.brain = lambda messages: "Hello over TLS."
    dyno = environment | {"DYNO": "web.1", "HOST": "127.0.0.1"}
    unverified, pinned = f"{redis.tls_url}?ssl_cert_reqs=none", f"{redis.tls_url}?ssl_ca_certs=redis.crt"

    def hints_taken():
        """The sweep would find the thread by itself, so an answer alone says nothing of Docket."""
        streams = redis.client.scan_iter("sayso-hints*", _type="stream")
        groups = [group for stream in streams for group in redis.client.xinfo_groups(stream)]
        return [group for group in groups if group["last-delivered-id"] != b"0-0"]

    async with (
        sayso.started("run", "--role", "web", **dyno, REDIS_URL=unverified),
        sayso.started("run", "--role", "worker", **dyno, REDIS_URL=pinned),
    ):
        await slack.until(lambda: slack.connected, timeout=60)
        await slack.say("UASKER", "CGENERAL", "<@UBOT> hello")
        await slack.until(lambda: "Hello over TLS." in slack.messages("CGENERAL")[-1].shown, timeout=60)
        await slack.until(hints_taken)
        assert redis.client.info()["connected_clients"] <= 2 * CONNECTIONS_PER_PROCESS


def test_each_deployment_names_an_app_that_loads():
    heroku = json.loads((ROOT / "app.json").read_text())["env"]["SAYSO_APP"]["value"]
    others = [
        re.search(r"SAYSO_APP=(\S+)", (ROOT / f).read_text())[1] for f in ("Dockerfile", ".env.example")
    ]
    for app in {heroku, *others}:
        assert load_app(str(ROOT / app)).agent.tools


def test_heroku_and_compose_run_both_roles():
    procfile = dict(re.findall(r"^(\w+): (.*)", (ROOT / "Procfile").read_text(), re.MULTILINE))
    services = yaml.safe_load((ROOT / "compose.yml").read_text())["services"]
    assert (
        list(procfile) == list(json.loads((ROOT / "app.json").read_text())["formation"]) == ["web", "worker"]
    )
    for role, command in procfile.items():
        assert services[role]["command"] == f"sayso run --role {role}"
        assert command.endswith(services[role]["command"])
