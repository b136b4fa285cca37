import pytest

from sayso import Agent
from sayso.runtime.request_builder import rebuild
from sayso.testing import Harness


def test_any_prompt_can_be_overridden_and_an_old_request_keeps_its_own(tmp_path):
    (tmp_path / "message.jinja").write_bytes("\ufeffThey say:\r\n{{ said.text }}\r\n".encode())
    with Harness(Agent("a", prompts=tmp_path), script=["Hello.", "Again."]) as h:
        h.say("Hi")
        assert h.seen[0].text == "They say:\nHi"
        h.restart(Agent("a"))
        h.say("Hi")
        bodies = [h._loop.run_until_complete(rebuild(h._deployment.store, "test:chat:1", n)) for n in (1, 2)]
        assert [b"They say" in body for body in bodies] == [True, False]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("sytem.jinja", b"", "did you mean system.jinja"),
        ("system.jinja", b"Hello\n{% if %}", "Line 2 of .* is not valid Jinja"),
        ("system.jinja", "é".encode("latin-1"), "not in UTF-8"),
    ],
)
def test_a_faulty_override_stops_start_up(tmp_path, name, content, problem):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=problem):
        Agent("a", prompts=tmp_path)
