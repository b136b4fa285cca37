import pytest
from jinja2 import UndefinedError

from sayso import Agent
from sayso.prompts.library import Prompts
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


def test_an_override_that_notepad_has_renamed_is_named(tmp_path, caplog):
    (tmp_path / "system.jinja.txt").write_text("Mine")
    assert Agent("a", prompts=tmp_path).templates == Agent("a").templates
    assert "system.jinja.txt is not read: rename it to system.jinja." in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_prompt_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "prompt.md").write_bytes("Help\r\nthe café.".encode(encoding))
    (tmp_path / "system.jinja").write_bytes("Olé.\r\n{{ prompt }}".encode(encoding))
    (tmp_path / "._system.jinja").write_bytes(b"\0\5\x16\7")
    with Harness(Agent("a", prompt=tmp_path / "prompt.md", prompts=tmp_path), script=["Hello."]) as h:
        h.say("Hi")
        body = h._loop.run_until_complete(rebuild(h._deployment.store, "test:chat:1", 1))
    assert "Olé.\\nHelp\\nthe café.".encode() in body


def test_a_prompt_file_in_another_encoding_stops_start_up(tmp_path):
    (tmp_path / "prompt.md").write_bytes("Help\nthe café.".encode("cp1252"))
    with pytest.raises(ValueError, match=r"Line 2 of .*prompt\.md is not in UTF-8"):
        Agent("a", prompt=tmp_path / "prompt.md")


def test_a_misspelt_variable_is_told_with_its_file_and_the_right_names():
    with pytest.raises(UndefinedError, match=r"note\.jinja failed: 'txet' .* Its variables are: text"):
        Prompts({"note": "{{ txet }}"})("note", text="a")
