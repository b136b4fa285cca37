"""A small shop in SQLite: a few orders, and the coupons given for them."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

_SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, customer TEXT, item TEXT, total REAL, status TEXT);
CREATE TABLE IF NOT EXISTS coupons (key TEXT PRIMARY KEY, order_id TEXT, amount REAL, code TEXT);
INSERT OR IGNORE INTO orders VALUES
    ('A1001', 'customer@example.com', 'Standing desk', 420.00, 'six days late'),
    ('A1002', 'customer@example.com', 'Desk lamp', 38.00, 'delivered'),
    ('A1003', 'other@example.com', 'Office chair', 189.00, 'two days late');
"""


@dataclass(frozen=True)
class Order:
    id: str
    customer: str
    item: str
    total: float
    status: str
    coupons_given: float


class Shop:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def orders(self) -> list[Order]:
        query = "SELECT *, (SELECT total(amount) FROM coupons WHERE order_id = id) FROM orders ORDER BY id"
        return [Order(*row) for row in self._db.execute(query)]

    def add_coupon(self, key: str, order_id: str, amount: float) -> str:
        code = f"SORRY-{key[:6].upper()}"
        self._db.execute("INSERT INTO coupons VALUES (?, ?, ?, ?)", (key, order_id, amount, code))
        return code

    def void_coupon(self, code: str) -> None:
        self._db.execute("DELETE FROM coupons WHERE code = ?", (code,))

    def coupon(self, key: str) -> str | None:
        row = self._db.execute("SELECT code FROM coupons WHERE key = ?", (key,)).fetchone()
        return str(row[0]) if row else None
