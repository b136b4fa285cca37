"""A file of cases: YAML, since unlike TOML it can hold any JSON value."""

from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, Field
from pydantic_core import to_jsonable_python

from sayso.adapters.app.config.approvals import People
from sayso.adapters.app.config.reading import Mistake, Table, Words, read_text, validated
from sayso.errors import SetupError

# YAML reads an unquoted 2030-01-07 as a date, which a model can only write as text.
Json = Annotated[Any, AfterValidator(to_jsonable_python)]


class Expected(Table):
    """A call that the model should make."""

    tool: str
    arguments: dict[str, Json] = Field(default_factory=dict)
    request: bool | None = None
    by: People | None = None
    result: Json = None
    error: str | None = None


class Case(Table):
    name: str = ""
    message: str = Field(min_length=1)
    agent: str | None = None
    outsider: bool = False
    calls: list[Expected] | None = None
    results: dict[str, Json] = Field(default_factory=dict)
    answer: Words = Field(default_factory=list)

    @property
    def title(self) -> str:
        return " ".join((self.name or self.message).split())


def read_cases(path: Path) -> list[Case]:
    if not (cases := _parse(read_text(path), path)):
        raise SetupError(f"{path} has no cases: write one, or add a thread with --save.")
    return cases


def add_case(path: Path, case: Case) -> None:
    """At the end, so that the file keeps its comments."""
    before = read_text(path).rstrip() if path.exists() else ""
    count = len(_parse(before, path))
    entry = yaml.safe_dump([case.model_dump(exclude_defaults=True)], sort_keys=False, allow_unicode=True)
    text = f"{before}\n\n{entry}".lstrip("\n")
    try:
        fits = len(_parse(text, path)) == count + 1
    except SetupError:
        fits = False
    if not fits:
        raise SetupError(f"{path} cannot be added to: begin each of its cases with `- ` at the margin.")
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_text(text, "utf-8")
        draft.replace(path)
    except OSError as error:
        raise SetupError(f"{path} cannot be written ({error.strerror}): choose another file.") from None


def _parse(text: str, path: Path) -> list[Case]:
    try:
        document = yaml.safe_load(text) or []
        if not isinstance(document, list):
            raise Mistake((), "it should be a list of cases, each like `- message: Hello`")
        cases = validated(list[Case], document)
        for index, case in enumerate(cases):
            if case.calls is None and not case.answer:
                raise Mistake((index,), "it expects nothing: add `calls` or `answer`")
    except Mistake as mistake:
        raise SetupError(mistake.told(path)) from None
    except (yaml.YAMLError, ValueError) as error:
        raise SetupError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    return cases
