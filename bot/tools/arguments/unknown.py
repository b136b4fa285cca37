"""Find the keys inside a nested argument that nothing reads, which pydantic would drop in silence.

The schema cannot tell: an alias, a validator or a model with `extra="allow"` may read a key that it lacks.
So each key that no field claims is tried with another value. If nothing comes of that, nothing reads it.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import islice
from operator import getitem
from typing import Any

from pydantic import RootModel

from sayso.core.approvals.requests import same_json
from sayso.tools.arguments.display import MOST_PROBLEMS, InvalidArguments, Shown
from sayso.tools.fields import SETS

Json = dict[str, Any]
Path = tuple[str | int, ...]

_MOST_TRIALS = 20
_NONSENSE = {"?": ["?"]}


def refuse_unknown_keys(
    given: Json, shown: Mapping[str, Shown], validate: Callable[[Json], Json | None]
) -> None:
    """Raise `InvalidArguments`, with their names, if the input has keys that nothing reads.

    Args:
        shown: What was made of each parameter that is to be looked at, by its name in `given`.
        validate: Returns what a card would show for an input, or None if that is invalid.
    """
    alike: dict[Path, list[Path]] = {}  # One trial serves a key in every row of a list.
    for name, node in shown.items():
        for path in _unclaimed(given.get(name), node, (name,)):
            alike.setdefault(tuple(step for step in path if isinstance(step, str)), []).append(path)
    found: list[Path] = []
    before = validate(given) if alike else None
    for paths in islice(alike.values(), _MOST_TRIALS):
        is_inside_one = any(paths[0][: len(other)] == other for other in found)
        if len(found) < MOST_PROBLEMS and not is_inside_one and not _is_read(given, paths, validate, before):
            found.append(paths[0])
    if found:
        raise InvalidArguments.at([(path, "there is no such field") for path in found])


def _unclaimed(written: Any, node: Shown | None, at: Path) -> Iterator[Path]:
    """Yield the path of each key in the input for which the validated value has no field or item."""
    parts = (node.parts or {}) if node and not isinstance(node.value, SETS) else {}
    if node and parts and isinstance(node.value, RootModel):
        yield from _unclaimed(written, parts["root"], at)
    elif isinstance(written, list):
        for index, item in enumerate(written):
            yield from _unclaimed(item, parts.get(index), (*at, index))
    elif isinstance(written, dict):
        # A field's last path is its own name, which an alias may have put out of use.
        claimed = {
            path[0]: part if len(path) == 1 else None
            for part in parts.values()
            for path in (part.entry.paths[:-1] if part.entry.field else part.entry.paths)
        }
        for key, item in written.items():
            if key not in claimed:
                yield (*at, key)
            yield from _unclaimed(item, claimed.get(key), (*at, key))


def _is_read(given: Json, paths: list[Path], validate: Callable[[Json], Json | None], before: Any) -> bool:
    changed = json.loads(json.dumps(given))
    for *above, key in paths:
        reduce(getitem, above, changed)[key] = _NONSENSE
    if (trial := validate(changed)) is None:
        return True
    # In this order, a clock that is the same before and after was the same in the trial.
    return not same_json(before, trial) and _differs(before, trial, validate(given))


def _differs(before: Any, trial: Any, after: Any) -> bool:
    """Whether `trial` differs in a part that is the same `before` and `after`, and so is not generated."""
    three = (before, trial, after)
    if all(isinstance(each, dict) for each in three) and before.keys() == trial.keys() == after.keys():
        return any(_differs(before[key], trial[key], after[key]) for key in before)
    if all(isinstance(each, list) for each in three) and len(before) == len(trial) == len(after):
        return any(map(_differs, before, trial, after))
    return same_json(before, after) and not same_json(before, trial)
