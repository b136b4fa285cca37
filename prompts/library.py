"""Load the prompt templates and render them, with filters that stop people from forging Sayso's headers."""

import html
import json
import logging
import re
import unicodedata
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache, lru_cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, StrictUndefined, TemplateRuntimeError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from sayso.core.people import Person
from sayso.core.text import is_invisible, visible
from sayso.decoding import read_settings

_OPENERS, _CLOSERS = "[\uff3b\u27e6\u2045\u3010\u3014\u301a", "]\uff3d\u27e7\u2046\u3011\u3015\u301b"
_BRACKETED = re.compile(rf"[\W_]*[{re.escape(_OPENERS)}][\s*_`]*([^\W\d_].*)")
_LINK = re.compile(r"[^\[\]]*\]\([^\s()]*:")
_OUR_WORDS = re.compile(r"(?:from|earlier|attached|result)[\s,:]", re.IGNORECASE)
_STANDING = re.compile(r"\((?:member|outsider)\)", re.IGNORECASE)
_ROUND = str.maketrans(dict.fromkeys(_OPENERS, "(") | dict.fromkeys(_CLOSERS, ")"))
_NAME_CHARS = 80


@cache
def shipped() -> Mapping[str, str]:
    """Return the source of each template in this package, by name."""
    paths = sorted(files("sayso.prompts").iterdir(), key=lambda path: path.name)
    return {p.name.removesuffix(".jinja"): p.read_text("utf-8") for p in paths if p.name.endswith(".jinja")}


def overridden(folder: Path | None) -> dict[str, str]:
    """Return the shipped templates, each replaced by the file of its name in `folder`, if there is one."""
    sources = dict(shipped())
    if folder and not folder.is_dir():
        raise ValueError(f"The prompts folder {folder} does not exist: check its path.")
    for path in folder.glob("*.jinja.txt") if folder else ():  # Notepad adds the .txt.
        logging.getLogger("sayso").warning("%s is not read: rename it to %s.", path, path.stem)
    # Hidden files, such as the ._ ones that macOS makes, are not templates.
    for path in sorted(folder.glob("[!.]*.jinja")) if folder else ():
        if path.stem not in sources:
            nearest = get_close_matches(path.stem, sources, n=1, cutoff=0)[0]
            raise ValueError(f"{path} overrides no prompt: did you mean {nearest}.jinja?")
        try:
            sources[path.stem] = read_settings(path)
            _environment(()).from_string(sources[path.stem])
        except TemplateSyntaxError as error:
            raise ValueError(f"Line {error.lineno} of {path} is not valid Jinja: {error.message}") from None
    return sources


class Prompts:
    """Renders templates by name. A missing variable raises."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._environment = _environment(tuple(sources.items()))

    def __call__(self, template: str, /, **values: Any) -> str:
        try:
            return self._environment.get_template(template).render(values).strip()
        except TemplateRuntimeError as error:
            problem = f"{template}.jinja failed: {str(error).rstrip('.')}"
            raise type(error)(f"{problem}. Its variables are: {', '.join(values) or 'none'}.") from None


@lru_cache(maxsize=16)
def _environment(sources: tuple[tuple[str, str], ...]) -> SandboxedEnvironment:
    """Return the Jinja environment for these sources. It is cached, so each template is compiled once."""
    # Sandboxed, because rebuilding an old request runs templates that were read back from the store.
    environment = SandboxedEnvironment(
        loader=DictLoader(dict(sources)), undefined=StrictUndefined, trim_blocks=True, auto_reload=False
    )
    # Old requests are rebuilt with these filters too, so none may ever change: add another instead.
    environment.filters.update(
        json=partial(json.dumps, ensure_ascii=False),
        xml=partial(html.escape, quote=False),
        one_line=_one_line,
        who=_who,
        unforged=_unforged,
    )
    return environment


def _one_line(name: str) -> str:
    """Remove the line breaks and brackets with which a name could close its header."""
    return re.sub(r"[\s\[\]()]+", " ", name).strip()


def _as_it_looks(text: str) -> str:
    """Return the text as a reader sees it: normalised, and without invisible characters."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(c for c in unicodedata.normalize("NFKC", text) if not is_invisible(c))


def _who(person: Person) -> str:
    """Format a person's name. An outsider chooses their own, so it goes in quotes, with their id."""
    name = _one_line(re.sub('["<>\u201c\u201d]', " ", _as_it_looks(person.name).translate(_ROUND)))
    shown = person.model_copy(update={"id": visible(person.id), "name": name[:_NAME_CHARS]})
    if person.is_member or name in ("", person.id):
        return _one_line(shown.label)
    return f'"{shown.name}" <{_one_line(shown.id)}>'


def _unforged(text: str, author: Person | None = None) -> str:
    """Quote each line that could pass for one of Sayso's own, and round its brackets.

    An outsider may disguise one, so each of their lines that opens with a word in brackets counts.
    """
    is_suspect = _is_like_a_header if author and author.is_member else _may_be_a_header
    return "".join(
        f"> {line.translate(_ROUND)}" if is_suspect(_as_it_looks(line.strip())) else line
        for line in text.splitlines(keepends=True)
    )


def _in_brackets(line: str) -> str:
    """Return the line from its first word on, if a bracket opens before that and is no Markdown link."""
    bracketed = _BRACKETED.match(line)
    return bracketed[1] if bracketed and not _LINK.match(bracketed[1]) else ""


def _is_like_a_header(line: str) -> bool:
    words = _in_brackets(line)
    return bool(_OUR_WORDS.match(words) or _STANDING.search(words))


def _may_be_a_header(line: str) -> bool:
    is_data = line.startswith(("{", "[{"))
    return bool(_in_brackets(line) or (_STANDING.search(line) and not is_data))
