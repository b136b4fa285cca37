"""Write down what the bot posted or mailed, without what differs between runs, and compare it with a file.

`UPDATE_GOLDEN=1 pytest tests/golden` rewrites the files. Read their diff before you commit it.
"""

import json
import os
import re
from pathlib import Path

HERE = Path(__file__).parent

VARYING = {
    "their-mail": r"(?<=<)\d+\.\d+\.\d+(?=@example\.com>)",
    "boundary": r"={15}\d+==",
    "ts": r"\b\d{10}\.\d{6}\b",
    "id": r"\b(?:[0-9a-f]{32}|[0-9a-f]{16})\b",
    "token": r"(?:\b|(?<=%[25]B))[a-z2-7]{26}\b",
}


def normalised(text):
    """Each varying value becomes a numbered name, so that equal values stay equal."""
    for kind, pattern in VARYING.items():
        numbers = {value: n for n, value in enumerate(dict.fromkeys(re.findall(pattern, text)), 1)}
        text = re.sub(
            pattern, lambda found, kind=kind, numbers=numbers: f"{{{kind}{numbers[found[0]]}}}", text
        )
    return text


def compare(name, text):
    path, text = HERE / name, normalised(text)
    if os.environ.get("UPDATE_GOLDEN") == "1":
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8"), f"{name} differs. If that is meant, set UPDATE_GOLDEN=1."


def blocks(surface):
    """Without the `block_id` that the stand-in makes up for each block that has none."""

    def made_up(block, name):
        return name == "block_id" and block["type"] != "input" and re.fullmatch(r"[\w-]{8}", block[name])

    return [{name: block[name] for name in block if not made_up(block, name)} for block in surface.blocks]


def message(post):
    """A Slack message as it stands now."""
    fields = ("channel", "thread_ts", "only_for", "text", "blocks", "metadata")
    options = {name: value for name, value in sorted(post.arguments.items()) if name not in fields}
    recorded = {name: getattr(post, name) for name in fields} | {"blocks": blocks(post), "options": options}
    return {name: value for name, value in recorded.items() if value}


def view(shown):
    """A modal or a Home tab, without what Slack adds to it."""
    fields = ("type", "callback_id", "title", "submit", "close", "private_metadata")
    return {name: shown.view[name] for name in fields if shown.view.get(name)} | {"blocks": blocks(shown)}


def check_slack(name, recorded):
    compare(f"slack/{name}.json", json.dumps(recorded, indent=1, ensure_ascii=False) + "\n")


def check_mails(name, mails):
    """The envelope, headers and decoded parts of each mail."""
    lines = []
    for mail in mails:
        lines.append(f"======== from <{mail.sender}> to {', '.join(mail.recipients)}")
        for number, part in enumerate(mail.message.walk()):
            lines += ["-------- part"] if number else []
            lines += [f"{header}: {str(value).strip()}" for header, value in part.items()]
            lines += [""] if part.is_multipart() else ["", *part.get_content().splitlines()]
    compare(f"email/{name}.txt", "\n".join(lines) + "\n")
