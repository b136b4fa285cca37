"""Score reply extraction on a corpus: python benchmarks/email_replies.py FOLDER

The folder holds mails and an expected.json, which gives each one's `must_contain` and `must_not_contain`.
"""

import json
import sys
from pathlib import Path

from sayso.adapters.email.parsing.mail import parse


def score(folder: Path) -> tuple[int, list[str], list[str]]:
    """How many mails there are, which lost new text, and which kept history."""
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    lost, kept = [], []
    for name, phrases in expected.items():
        text = " ".join(parse((folder / name).read_bytes()).new_text().split())
        if any(" ".join(phrase.split()) not in text for phrase in phrases["must_contain"]):
            lost.append(name)
        elif any(" ".join(phrase.split()) in text for phrase in phrases["must_not_contain"]):
            kept.append(name)
    return len(expected), lost, kept


if __name__ == "__main__":
    total, lost, kept = score(Path(sys.argv[1]))
    print(f"{total - len(lost) - len(kept)} of {total} pass\nlost new text: {lost}\nkept history: {kept}")
