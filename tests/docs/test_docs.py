"""The manual's code runs, its commands exist, its links lead somewhere and it stays short."""

import asyncio
import inspect
import json
import re
import sys
import tomllib
from functools import cache
from types import ModuleType
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from markdown_it import MarkdownIt
from typer.main import get_command

from sayso.adapters.app.toml.loader import AppFile
from sayso.adapters.app.toml.validation import validated
from sayso.adapters.cli.main import app
from tests.support.paths import ROOT

CONTENTS = ROOT / "docs/README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", *MANUAL]
SOURCES = {".py", ".toml", ".html", ".js", ".md"}
MOST_WORDS = 33_000
GENERATED = re.compile(r"\A<!-- Generated .*|<!-- (\w+):[\w-]+ -->.*?<!-- /\1 -->", re.DOTALL)
"""A whole page that starts by saying so, or a part between `<!-- bench:NAME -->` and `<!-- /bench -->`."""
COMMAND_LINE = re.compile(r"^(?:\$ )?(?:\w+=\S* +)*sayso +(.*?)(?: +[#>|&].*)?$", re.MULTILINE)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


@cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text("utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def fences(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def each_block(*languages):
    blocks = [(page, block) for page in PAGES for block in fences(page, *languages)]
    names = [f"{name_of(page)}:{block.map[0] + 1}" for page, block in blocks]
    return pytest.mark.parametrize(("page", "block"), blocks, ids=names)


@each_block("python")
def test_a_python_block_runs_and_its_tests_pass(page, block, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = ModuleType("documented")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    # Padded, so that a traceback points at the page's own line.
    exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), vars(module))
    for test in [value for name, value in vars(module).items() if name.startswith("test_")]:
        result = test(*map(request.getfixturevalue, inspect.signature(test).parameters))
        if inspect.iscoroutine(result):
            asyncio.run(result)


@each_block("toml")
def test_a_toml_block_has_only_keys_and_values_that_an_app_may_have(page, block):
    document = tomllib.loads(block.content)
    if "hooks" not in document:  # That is Codex's file.
        validated(AppFile, {"agent": {}} | document)


@each_block("json", "yaml")
def test_a_block_of_data_is_well_formed(page, block):
    assert {"json": json.loads, "yaml": yaml.safe_load}[block.info](block.content)


def test_a_block_that_needs_another_library_is_a_file_that_is_tested_elsewhere():
    """Its fence names the file, as in ```python examples/frameworks/with_langgraph.py."""
    blocks = [t for page in PAGES for t in tokens(page) if t.type == "fence" and t.info.startswith("python ")]
    shown = {ROOT / block.info.split()[1]: block.content for block in blocks}
    recipes = (ROOT / "examples/frameworks").glob("*.py")
    files = {path: path.read_text("utf-8").split('"""\n\n', 1)[1] for path in recipes}
    assert shown
    assert shown.items() <= files.items()


def unknown_words(command, words):
    """`list|show` stands for both commands, and a word in capitals for any."""
    if hasattr(command, "commands") and words and re.fullmatch(r"[a-z][a-z|-]*", words[0]):
        for name in words[0].split("|"):
            yield from (
                unknown_words(command.commands[name], words[1:]) if name in command.commands else [name]
            )
        return
    known = {
        "--help",
        *(flag for option in command.params for flag in (*option.opts, *option.secondary_opts)),
    }
    yield from (
        flag for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]*", " ".join(words)) if flag not in known
    )


def mistakes(text):
    sayso = get_command(app)
    lines = COMMAND_LINE.findall(text.replace("\\\n", " "))
    return [word for line in lines for word in unknown_words(sayso, line.split())]


@each_page
def test_every_command_and_flag_exists(page):
    snippets = [*fences(page, "sh", "console"), *(t for t in tokens(page) if t.type == "code_inline")]
    assert mistakes("\n".join(snippet.content for snippet in snippets)) == []


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        ("sayso launch", ["launch"]),
        ("sayso threads list|shwo --json", ["shwo"]),
        ("PORT=1 sayso run [APP] \\\n [--rol web] --json  # --no-flag", ["--rol", "--json"]),
        ("sayso doctor --json | jq --raw-output", []),
    ],
)
def test_a_wrong_command_would_be_noticed(line, wrong):
    assert mistakes(line) == wrong


def links(page):
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in tokens(page)]
    targets += re.findall(r'<img src="(.*?)"', page.read_text("utf-8"))
    return [link for link in map(urlsplit, filter(None, targets)) if not link.scheme]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    titles = [found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open"]
    names = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    return {*names, *(f"{name}-{n}" for name in names for n in range(1, names.count(name)))}


@each_page
def test_every_relative_link_and_anchor_resolves(page):
    def resolves(link):
        target = (page.parent / unquote(link.path)).resolve() if link.path else page
        return target.exists() and (not link.fragment or link.fragment in anchors(target))

    assert [link.geturl() for link in links(page) if not resolves(link)] == []


def test_the_contents_list_every_page():
    listed = {(CONTENTS.parent / link.path).resolve() for link in links(CONTENTS)}
    assert [name_of(page) for page in MANUAL if page not in {CONTENTS, *listed}] == []


def test_every_page_that_the_code_names_exists():
    folders = ("bot", "adapters", "examples", "benchmarks")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.*") if path.suffix in SOURCES]
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert [name for name in sorted(named) if not (ROOT / name).exists()] == []


def test_the_written_pages_stay_short():
    pages = [ROOT / "README.md", *ROOT.glob("CHANGELOG.md"), *MANUAL]
    words = {name_of(page): len(GENERATED.sub("", page.read_text("utf-8")).split()) for page in pages}
    assert sum(words.values()) < MOST_WORDS, words
