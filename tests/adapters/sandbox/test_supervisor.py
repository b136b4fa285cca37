from sayso.adapters.app.settings import Settings
from sayso.adapters.sandbox.supervisor import worker_environment

MODEL = {"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "SAYSO_FALLBACK_BASE_URL"}


def test_no_setting_but_the_models_leads_out_of_the_sandbox(slack, tmp_path, monkeypatch):
    """A pretend click must not reach, say, the real receiver of signed approvals."""
    monkeypatch.chdir(tmp_path)
    names = [field.alias for field in Settings.model_fields.values()]
    for name in names:
        if name.endswith(("_URL", "ARCHIVE", "DATA")):
            monkeypatch.setenv(name, "the real one")
    given = worker_environment(slack, {}, tmp_path, 1)
    assert {name for name in names if given.get(name) == "the real one"} == MODEL
