"""A record that an earlier release signed still verifies, by Sayso and by its documented format."""

import gzip
import json
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from typer.testing import CliRunner

from sayso.adapters.cli.main import app

EXPORT = Path(__file__).with_name("auditors-export-1.jsonl.gz")
PUBLIC_KEY = "767dbeea7a051be774591808f4619a09f315f8c2e48921e1ae1690637b7f9222"


def test_sayso_verifies_it():
    words = ["audit", "--verify", "--json", "--from", str(EXPORT), "--public-key", PUBLIC_KEY]
    verdict = json.loads(CliRunner().invoke(app, words).stdout)
    assert (verdict["ok"], verdict["threads"], verdict["erased_threads"]) == (True, 2, 1)


def whole_if_possible(text):
    return int(float(text)) if float(text).is_integer() else float(text)


def heads_of(log_id, events):
    head = sha256(log_id.encode()).digest()
    for event in events:
        spelled = json.dumps(event, sort_keys=True, separators=(",", ":"))
        head = sha256(head + sha256(spelled.encode()).digest()).digest()
        yield head.hex()


def test_a_verifier_that_follows_the_docs_agrees():
    lines = gzip.decompress(EXPORT.read_bytes()).splitlines()[1:]
    items = [json.loads(line, parse_float=whole_if_possible) for line in lines]
    shelves = [item for item in items if item["kind"] == "shelf"]
    stored = (
        text for each in shelves if each["name"].startswith("record:") for text in each["shelf"].values()
    )
    key, previous, sealed = Ed25519PublicKey.from_public_bytes(bytes.fromhex(PUBLIC_KEY)), None, {}
    for number, signed in enumerate(map(json.loads, stored), 1):
        key.verify(bytes.fromhex(signed["signature"]), b"sayso record 1\n" + signed["text"].encode())
        block = json.loads(signed["text"])
        assert (block["number"], block.get("previous")) == (number, previous)
        previous = sha256(signed["text"].encode()).hexdigest()
        sealed |= {seal["log"]: seal["head"] for seal in block.get("seals", ())}
        for erasure in block.get("erasures", ()):
            assert sealed.pop(erasure["log"]) == erasure["head"]

    logs = {item["id"]: item["events"] for item in items if item["kind"] == "thread"}
    (operations,) = (each["shelf"] for each in shelves if each["name"] == "operations")
    logs["operations"] = map(json.loads, operations.values())
    chains = [list(heads_of(*log)) for log in logs.items()]
    assert {heads[0][:32]: heads[-1] for heads in chains} == sealed
    assert len(sealed) == 3
