import json

import pytest

from sayso.runtime.redact import Redactor

PEM = "-----BEGIN KEY-----\nMIIé0123\n-----END KEY-----"
redact = Redactor(
    {"DB": "postgres://postgres:postgres@db", "JIRA_PROJECT_KEY": "PLATFORM", "SIGNING_KEY": PEM}
)


@pytest.mark.parametrize(
    "text", ["restart postgres and close PLATFORM-12", "https://host:8443?user=a@example.com"]
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize("spell", [str, repr, json.dumps])
def test_a_secret_is_hidden_however_it_is_escaped(spell):
    assert redact(spell(PEM)).strip("'\"") == "[secret]"
