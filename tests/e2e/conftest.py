import pytest

from sayso.adapters.sandbox import SlackStandIn
from tests.support.deployment import Deployment
from tests.support.installing import installed
from tests.support.model_server import ModelServer
from tests.support.postgres_server import PASSWORD
from tests.support.workspace import brain, furnish

POSTGRES = {"postgres": "postgres", "pgbouncer": "pooled_postgres", "own_postgres": "own_postgres"}
"""The fixture for each way in which a test can ask for Postgres."""


@pytest.fixture(params=["sqlite-wheel", "redis-git"])
async def deployment(request, tmp_path, tmp_path_factory, worker_id):
    """Each store comes with one way of installing and one model API, so that every test covers them all."""
    store, source = request.param.split("-")
    command = installed(source, tmp_path_factory, worker_id) / "bin/sayso"
    redis = request.getfixturevalue("redis_server") if store == "redis" else None
    postgres = request.getfixturevalue(POSTGRES[store]) if store in POSTGRES else None
    async with SlackStandIn(rate_limits=False) as slack, ModelServer(brain) as model:
        furnish(slack)
        deployment = Deployment(command, tmp_path, slack, model, redis, postgres)
        deployment.env["SAYSO_MODEL_API"] = "responses" if redis else "chat"
        try:
            yield deployment
        finally:
            await deployment.close()
        assert model.refusals == []
        for secret in (slack.bot_token, slack.app_token, slack.signing_secret, model.api_key, PASSWORD):
            assert secret not in deployment.logs
