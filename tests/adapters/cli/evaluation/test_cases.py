"""What a file of cases means, where YAML alone would change what was typed."""

import json

import pytest

from sayso.adapters.cli.evaluation.cases import Case, ExpectedCall, add_case, read_cases
from sayso.adapters.cli.evaluation.scores import matches
from sayso.errors import SetupError


def read(folder, text):
    (folder / "cases.yaml").write_text(text)
    return read_cases(folder / "cases.yaml")[0]


@pytest.mark.parametrize(
    ("typed", "result", "accepted", "refused"),
    [
        ("00123", "00123", ["00123", 123], ["123", 83]),
        ("12:30", "12:30", ["12:30"], ["750", 750]),
        ("NO", "NO", ["NO", False], ["no", 0]),
        ("yes", "yes", ["yes", True], [False, 1]),
        ("+4712345678", "+4712345678", ["+4712345678", 4712345678], ["4712345678"]),
        ("1.10", 1.1, ["1.10", 1.1], ["1.1"]),
        ("25", 25, [25, 25.0, "25"], [26]),
        ("1_000", "1_000", [1000], [1]),
        ("True", True, [True], [1]),
        ("null", None, [None], ["null"]),
        ('"25"', "25", ["25"], [25]),
        ("2030-01-07", "2030-01-07", ["2030-01-07"], []),
        ("2030-01-07 09:00:00", "2030-01-07 09:00:00", ["2030-01-07T09:00:00"], []),
        ("2030-13-45", "2030-13-45", ["2030-13-45"], []),
    ],
)
def test_a_value_stays_as_typed_and_still_matches_what_it_means(tmp_path, typed, result, accepted, refused):
    value = f"{{on: [{typed}]}}"
    case = read(tmp_path, f"- message: Hi\n  calls: [{{tool: t, arguments: {value}, result: {value}}}]")
    (call,) = case.calls
    assert json.dumps(call.result) == json.dumps({"on": [result]})
    assert [each for each in accepted + refused if matches(call.arguments, {"on": [each]})] == accepted


def test_a_cases_own_keys_take_the_type_that_they_need(tmp_path):
    case = read(
        tmp_path, "- {message: No, outsider: yes, answer: [12:30, 25], calls: [{tool: t, request: off}]}"
    )
    assert (case.message, case.answer) == ("No", ["12:30", "25"])
    assert (case.outsider, case.calls[0].request) == (True, False)


def test_a_saved_case_reads_back(tmp_path):
    value = {"id": "00123", "at": "12:30", "country": "NO", "n": 5, "small": 1e-07, "ok": False}
    call = ExpectedCall(tool="t", arguments=value, result=value)
    add_case(tmp_path / "cases.yaml", Case(message="Hi", calls=[call]))
    ((found,),) = (case.calls for case in read_cases(tmp_path / "cases.yaml"))
    assert found.result == value
    assert matches(found.arguments, value)


def test_text_that_a_hash_cuts_short_gets_a_warning(tmp_path, caplog):
    read(tmp_path, "- name: late # A comment.\n  message: Where is order #123?\n  answer: 'order #123'")
    (warning,) = caplog.messages
    assert "line 2: the text ends at the #" in warning


@pytest.mark.parametrize(
    ("line", "doubt"),
    [
        ("answer: \u201cdone\u201d", "the curly quotes are part of the text"),
        ("results: {count: 12\u00a0}", "a non-breaking or invisible space"),
        ("results: {count:\u00a012}", "a non-breaking or invisible space"),
    ],
)
def test_pasted_characters_that_change_a_value_get_a_warning(tmp_path, caplog, line, doubt):
    read(tmp_path, f"- message: It\u2019s 5\u00a0kg, \u201cnet\u201d\n  calls: []\n  {line}")
    (warning,) = caplog.messages
    assert f"line 3: {doubt}" in warning


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("  message: Bye", "begin a new case or call with `- `"),
        ("\tname: a", "Use spaces, not tabs"),
        ("  name: Re: a", "a text that has a colon in quotes"),
        ("  name: @ann", "Put the text in quotes"),
        ('  name: "a\n- message: b\n', "quotes and brackets"),
        ("---\n- message: b", "Delete the --- line"),
        ("  name: \x1b[0m", "Delete that character"),
    ],
)
def test_a_mistake_is_told_with_its_line_and_remedy(tmp_path, line, remedy):
    with pytest.raises(SetupError, match=rf"\(at line 3\)\. .*{remedy}"):
        read(tmp_path, f"- message: Hi\n  answer: Hello\n{line}")


def test_a_case_may_replace_a_key_that_it_merges(tmp_path):
    case = read(tmp_path, "- {<<: {message: Hi, answer: a}, answer: b}")
    assert (case.message, case.answer) == ("Hi", ["b"])
