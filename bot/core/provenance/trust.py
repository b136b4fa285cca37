"""Decide whether a stranger's text could have steered a call, and say where its arguments come from."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, get_args

from sayso.core.approvals.requests import Action
from sayso.core.calls.state import Call
from sayso.core.provenance.matching import Text, Value, as_number, values_in
from sayso.core.provenance.origins import Origin, OriginKind
from sayso.core.provenance.sources import Declarations, Source, Sources
from sayso.core.text import listed, visible
from sayso.core.thread import Thread

_LONGEST_CHAIN = 20
"""How many look-ups, each on the last one's result, can pass trust along."""
_MOST_TRACED = 200
"""How many values of one argument a card traces. The gate traces every target."""
_SHORTEST_PART = 4
"""A shorter value is inside most texts by chance."""
_NAME_CHARS = 80
_BY_MODEL = Origin(kind="model", text="written by the model")
_BY_DEFAULT = Origin(kind="default", text="the default")


class Provenance:
    """What the logs of one conversation show about its calls. It keeps its findings for one review."""

    def __init__(self, thread: Thread, relatives: Iterable[Thread], declarations: Declarations) -> None:
        self._thread = thread
        self._declarations = declarations
        self._sources = Sources([thread, *relatives], declarations)
        self._trusted: dict[Source, bool] = {}
        self._depth = 0

    def marks(self, seq: int) -> Iterator[Source]:
        """Yield the untrusted texts that the model could have read by an event."""
        return (source for source in self._sources.before(self._thread, seq) if source.marks)

    def marked_by(self, call: Call) -> str:
        """Name the untrusted texts that could have steered a call, the latest first, or return ""."""
        names = dict.fromkeys(source.name for source in reversed([*self.marks(call.seen)]))
        return _some([_short(name) for name in names], "texts")

    def untrusted_targets(self, call: Call, action: Action, targets: Iterable[str]) -> list[str]:
        """Return the targets that are not wholly in a member's own words or in a trusted result."""
        written = self._sources.written(self._thread, call)

        def is_trusted(target: str) -> bool:
            given, final = (list(_at(each, target.split("."))) for each in (written, action.arguments))
            values = values_in(final, self._field_names(call))
            return all(map(_is_filled, (given, final))) and all(
                self._voucher(value, self._thread, call) for value in values
            )

        return [target for target in targets if not is_trusted(target)]

    def origins(self, call: Call, action: Action) -> dict[str, Origin]:
        """Say where the value of each argument appears."""
        if self._thread.program:  # Sayso has not seen what the program read.
            return {}
        call = self._thread.calls.by_id.get(call.undoes, call)
        # In a pipeline, an edit holds for the later stages too.
        calls = self._thread.calls.by_id.values() if self._thread.runs.stage else [call]
        edited = {name for each in calls if each.turn <= call.turn for edit in each.edits for name in edit}
        given = self._sources.written(self._thread, call)

        def origin(name: str, value: Any) -> Origin:
            if name in edited:
                return Origin(kind="edit", text="edited by an approver")
            return self._origin_of_argument(call, name, value) if name in given else _BY_DEFAULT

        return {name: origin(name, value) for name, value in action.arguments.items()}

    # Trust.

    def _voucher(self, value: Value, thread: Thread, call: Call) -> Source | None:
        """Return the member's words, or else the trusted result, in which a call could have found a value."""
        source = self._first_trusted(value, thread, call)
        return None if source and source.kind == "tool" and self._was_planted(value) else source

    def _first_trusted(self, value: Value, thread: Thread, call: Call) -> Source | None:
        return next(filter(self._is_trusted, self._holding(value, thread, call, "member", "tool")), None)

    def _holding(self, value: Value, thread: Thread, call: Call, *kinds: str) -> Iterator[Source]:
        for kind in kinds:
            yield from self._sources.holding(value, thread, call.seen, kind)

    def _is_trusted(self, source: Source) -> bool:
        """A result is trusted only if its call's arguments were, or a tool could echo a stranger's value."""
        if source.made_by is None or not self._sources.follows_stranger(*source.made_by):
            return True
        if source not in self._trusted and self._depth < _LONGEST_CHAIN:
            thread, call = source.made_by
            self._trusted[source] = False  # It must not vouch for itself.
            self._depth += 1
            written = self._sources.written(thread, call)
            chosen = {name: value for name, value in call.given.items() if name in written}
            values = values_in(chosen, self._field_names(call))
            self._trusted[source] = all(self._voucher(value, thread, call) for value in values)
            self._depth -= 1
        return self._trusted.get(source, False)

    def _was_planted(self, value: Value) -> bool:
        """Whether a steered action may have stored a value, for a trusted tool to read it back."""
        if self._sources.lacks_steerable_effects and any(self.marks(self._thread.seq)):
            return True
        return any(
            (wrote.contains(value) or wrote.has(value)) and not self._first_trusted(value, thread, call)
            for thread, call, wrote in self._steerable_effects
        )

    @cached_property
    def _steerable_effects(self) -> list[tuple[Thread, Call, Text]]:
        return [
            (thread, call, Text(call.proposal.arguments))
            for thread, call in self._sources.calls()
            if call.attempt and not call.read_only and self._sources.follows_stranger(thread, call)
        ]

    def _is_marked(self, call: Call) -> bool:
        return any(self.marks(call.seen))

    def _field_names(self, call: Call) -> frozenset[str]:
        tool = self._declarations.of(call)
        return tool.field_names if tool else frozenset()

    # Origins.

    def _origin_of_argument(self, call: Call, name: str, argument: Any) -> Origin:
        """Sum up the origins of an argument's values. One that only a stranger wrote outweighs the rest."""
        tool = self._declarations.of(call)
        is_target = bool(tool and any(target.partition(".")[0] == name for target in tool.targets))
        values = list(dict.fromkeys(values_in(argument, self._field_names(call))))
        origins = {value: self._origin(call, value, is_target) for value in values[:_MOST_TRACED]}
        written = (value for value, each in origins.items() if each is _BY_MODEL and isinstance(value, str))
        inside = [*dict.fromkeys(word for value in written for word in Text(value).destinations())]
        parts = origins | {word: self._origin(call, word, False) for word in inside[:_MOST_TRACED]}
        if warned := [(value, origin) for value, origin in parts.items() if origin.is_warning]:
            (value, origin), more = warned[0], f", and {len(warned) - 1} more like it" * (len(warned) > 1)
            text = origin.text if [value] == values else f"{_short(str(value))} is {origin.text}{more}"
            return Origin(kind="untrusted", text=text)
        if max(len(values), len(inside)) > _MOST_TRACED:
            return Origin(
                kind="untrusted" if self._is_marked(call) else "model", text="too many values to trace"
            )
        return _together(list(dict.fromkeys(origins.values())))

    def _origin(self, call: Call, value: Value, is_target: bool) -> Origin:
        # An amount may be a string here, and a number there. A target is shown just as the gate has it.
        number = as_number(value) if isinstance(value, str) and "." in value and not is_target else None
        value, thread = value if number is None else float(number), self._thread
        if source := self._voucher(value, thread, call):
            return Origin(
                kind="member" if source.kind == "member" else "tool", text=f"from {_short(source.name)}"
            )
        source = next(self._holding(value, thread, call, "untrusted", "outsider", "tool"), None)
        if source is None:
            return self._origin_of_part(call, value, is_target)
        name = _short(source.name)
        if source.kind == "tool":
            text = f"from {name}, whose input no member gave"
            return Origin(kind="untrusted" if is_target and self._is_marked(call) else "tool", text=text)
        if source.kind == "outsider" and not any(person.is_member for person in call.askers):
            # The whole request is theirs, as its card says, so a warning would be on every such card.
            return Origin(kind="outsider", text=f"from {name}")
        return Origin(kind="untrusted", text=f"only in {name}")

    def _origin_of_part(self, call: Call, value: Value, is_target: bool) -> Origin:
        """Look inside words too, or a stranger could avoid the warning by joining a target to another."""
        if len(text := str(value)) >= _SHORTEST_PART and (is_target or Text(text).destinations() == [text]):
            for source in self._sources.before(self._thread, call.seen):
                if source.kind == "untrusted" and source.text.contains(text):
                    return Origin(kind="untrusted", text=f"part of {_short(source.name)}")
        return _BY_MODEL


def _together(origins: list[Origin]) -> Origin:
    found = [origin for origin in origins if origin is not _BY_MODEL]
    if not found:
        return _BY_MODEL
    names = _some([origin.text.removeprefix("from ") for origin in found], "places")
    if len(found) < len(origins):
        return Origin(kind="model", text=f"partly {_BY_MODEL.text}, and partly from {names}")
    kind = min((origin.kind for origin in found), key=get_args(OriginKind).index)
    return Origin(kind=kind, text=f"from {names}")


def _some(names: list[str], noun: str) -> str:
    return listed(names if len(names) <= 2 else [names[0], f"{len(names) - 1} other {noun}"])


def _short(text: str) -> str:
    line = visible(" ".join(text[: _NAME_CHARS + 1].split()))
    return line if len(line) <= _NAME_CHARS else f"{line[:_NAME_CHARS]}…"


def _at(data: Any, path: list[str]) -> Iterator[Any]:
    """Yield what a dotted path names, in each item of a list on the way. None stands for a missing one."""
    if not path:
        yield data
    elif isinstance(data, list) and data:
        for item in data:
            yield from _at(item, path)
    else:
        yield from _at(data.get(path[0]), path[1:]) if isinstance(data, dict) else [None]


def _is_filled(data: Any) -> bool:
    """Whether some JSON has a string or a number at every place, and at least one."""
    if isinstance(data, dict | list):
        return bool(data) and all(map(_is_filled, data.values() if isinstance(data, dict) else data))
    return any(True for _ in values_in(data))
