"""One deployment, encrypted and signed, moves from each store to each other."""

import secrets

from sayso import Approval, Limit
from sayso.records.signed import sealing
from tests.bot.records.test_signed_record import Office

TOUR = ["sqlite", "postgres", "redis", "sqlite", "redis", "postgres", "sqlite"]


async def test_cards_limits_and_the_record_outlast_every_move(
    site, redis_server, postgres_server, monkeypatch
):
    def empty(kind, number):
        return {
            "SAYSO_DATA": str(site.folder / f"data{number}"),
            "REDIS_URL": f"{redis_server.url[:-1]}{number}" if kind == "redis" else "",
            "SAYSO_DATABASE_URL": postgres_server.new_schema().url if kind == "postgres" else "",
        }

    monkeypatch.setattr(sealing, "SETTLE_SECONDS", 0)
    office, moves = Office(site, None), len(TOUR) - 1
    budget = Limit(20 * moves, of="amount", per="1d", hard=True)
    agent = site.shop(approval=Approval(by=["ULEAD"], limits=[budget]))
    await office.start(agent, SAYSO_ENCRYPTION_KEY=secrets.token_hex(32), **empty(TOUR[0], 0))
    for number, kind in enumerate(TOUR[1:], 1):
        talk = await site.ask("a $20 coupon")
        await site.running.aclose()
        before = await office.verdict()
        assert (await site.invoke("threads", "export", f"{number}.gz")).exit_code == 0
        site.env |= empty(kind, number)
        assert (await site.invoke("threads", "import", "--move", f"{number}.gz")).exit_code == 0
        await office.start(agent)
        await site.click(talk)
        await office.seal()
        after = await office.verdict("--checkpoint", before["checkpoint"])
        assert (after["ok"], after["threads"], after["imported_threads"]) == (True, number, 0), kind
        assert site.given == [20] * number
        assert all(
            record.startswith("aes1:") for record in await site.store.records(talk.id, 0, None) if record
        )

    await (await site.ask("a $20 coupon")).shows("limit")
    assert len(site.given) == moves
