"""The full-text index of one folder.

It is in memory. So it needs no writable disk and no lock between processes, and leaves no copy of a document.
"""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

from sayso.tools.knowledge.passages import Passage
from sayso.tools.knowledge.words import TOKENIZER, searchable, terms

_SCHEMA = f"""
PRAGMA temp_store = MEMORY;
CREATE TABLE passages (id INTEGER PRIMARY KEY, file TEXT, headings TEXT, text TEXT, page INTEGER);
CREATE INDEX passages_by_file ON passages (file);
CREATE VIRTUAL TABLE words USING fts5 (title, above, body, content = '', tokenize = "{TOKENIZER}");
"""
_MOST_RANKED = 2000
"""Ranking takes time for each passage that matches, so only so many are ranked."""
_MOST_COMMON_TERMS = 4
"""Each further common word would add much time, and little to the ranking."""
_MATCHING = "SELECT rowid FROM words WHERE words MATCH ? LIMIT ?"
_RANKED = """
SELECT file, headings, text, page FROM passages JOIN (
    SELECT rowid AS id, bm25(words, 4, 2, 1) AS score FROM words
    WHERE words MATCH :terms AND (:among IS NULL OR +rowid IN (SELECT value FROM json_each(:among)))
    ORDER BY score LIMIT :limit
) USING (id) ORDER BY score, file, id
"""


class Hit(NamedTuple):
    source: str
    text: str


class FullTextSearch:
    """Every method blocks, and only one thread at a time may call them."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def put(self, files: Mapping[str, Iterable[Passage]]) -> None:
        """Replace the passages of each file."""
        with self._db as db:
            for file in files:
                # A table that keeps no content must be told which words to forget.
                forget = "INSERT INTO words (words, rowid, title, above, body) VALUES ('delete', ?, ?, ?, ?)"
                db.executemany(forget, self._words(file))
                db.execute("DELETE FROM passages WHERE file = ?", (file,))
            for file, passages in files.items():
                rows = [(file, *each) for each in passages]
                db.executemany("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", rows)
                db.executemany(
                    "INSERT INTO words (rowid, title, above, body) VALUES (?, ?, ?, ?)", self._words(file)
                )

    def search(self, query: str, limit: int) -> list[Hit]:
        """Return the passages that best match any of the query's words, by BM25."""
        counts = {term: count for term in terms(query) if (count := self._count(term))}
        if not counts:
            return []
        rarest_first = sorted(counts, key=counts.__getitem__)
        totals = accumulate(map(counts.__getitem__, rarest_first))
        fitting = sum(total <= _MOST_RANKED for total in totals)
        rare, common = rarest_first[:fitting], rarest_first[fitting:][:_MOST_COMMON_TERMS]
        among = json.dumps(self._candidates(rare, common)) if common else None
        values = {"terms": " OR ".join(rare + common), "among": among, "limit": limit}
        return [
            Hit(f"{file}, page {page}" if page else " > ".join(filter(None, (file, headings))), text)
            for file, headings, text, page in self._db.execute(_RANKED, values)
        ]

    def _candidates(self, rare: list[str], common: list[str]) -> list[int]:
        """Return each passage with a rare word, and then those with the most of the common ones."""
        found = set(self._matching(" OR ".join(rare), _MOST_RANKED) if rare else ())
        room = _MOST_RANKED
        together = (" AND ".join(common[:count]) for count in range(len(common), 0, -1))
        for expression in (each for words in together for each in (f"{{title above}}: ({words})", words)):
            more = set(self._matching(expression, room)) - found
            found |= more
            if (room := room - len(more)) < _MOST_RANKED // 2:
                break
        return list(found)

    def _matching(self, expression: str, limit: int) -> list[int]:
        # As one row, since Python gives up the interpreter's lock for each, and may wait to get it back.
        rows = self._db.execute(f"SELECT json_group_array(rowid) FROM ({_MATCHING})", (expression, limit))
        return list(json.loads(rows.fetchone()[0]))

    def _count(self, term: str) -> int:
        """Count the passages that have a word. Past a point, it matters only that they are many."""
        rows = self._db.execute(f"SELECT count(*) FROM ({_MATCHING})", (term, 3 * _MOST_RANKED))
        return int(rows.fetchone()[0])

    def _words(self, file: str) -> list[tuple[int, str, str, str]]:
        """A passage's own heading says more of it than do the file's name and the headings above."""
        rows = self._db.execute("SELECT id, headings, text FROM passages WHERE file = ?", (file,))
        stem, words = file.rpartition(".")[0], []
        for id, headings, text in rows:
            above, _, title = headings.rpartition(" > ")
            words.append((id, searchable(title), searchable(f"{stem} {above}"), searchable(text)))
        return words
