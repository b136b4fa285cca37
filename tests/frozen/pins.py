"""Compare what was pinned with what today's code gives. Fields may only be added."""

import json


def differences(pinned, now, path=""):
    """Each pinned value that is missing or has changed. `details` and `output` are data, and gain no keys."""
    if isinstance(pinned, dict) and isinstance(now, dict) and not path.endswith((".details", ".output")):
        for key, value in pinned.items():
            if key in now:
                yield from differences(value, now[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is missing"
    elif isinstance(pinned, list) and isinstance(now, list) and len(pinned) == len(now):
        for index, pair in enumerate(zip(pinned, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif json.dumps(pinned, sort_keys=True) != json.dumps(now, sort_keys=True):
        yield f"{path} was {pinned!r}, and is {now!r}"
