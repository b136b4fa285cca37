"""`sayso halt`, beside a running bot."""


async def test_a_halt_holds_a_thread_until_it_is_lifted(site):
    await site.start()
    assert await site.run("halt", "--status") == "Actions are not halted.\n"
    assert "Actions are halted" in await site.run("halt", "--reason", "Bad \x1b[2Jprices")
    talk, _ = await site.ask("a $5 coupon"), await site.ask("hello")
    await talk.shows("has halted all actions")

    said = await site.run("halt", "--status")
    assert all(words in said for words in ("The administrator", "prices", "1 thread:"))
    assert "\x1b" not in said
    status = await site.json("halt", "--status")
    assert (status["halted"], status["halt"]["by"]["id"], status["held_threads"]) == (True, "admin", 1)
    (row,) = (await site.run("threads", "list", "--status", "held")).splitlines()
    assert (row.split()[:2], site.given) == ([talk.id, "held"], [])

    assert await site.run("halt", "--lift") == "The halt is lifted. 1 held thread will go on.\n"
    assert site.given == [5]
    assert await site.run("halt", "--lift") == "Actions are not halted.\n"


async def test_it_never_seems_to_have_halted_when_it_has_not(site):
    await site.start()
    assert "Nothing has changed" in await site.refusal("halt")
    assert "Nothing has changed" in await site.refusal("halt", "--lift", "--reason", "Why")
    assert "needs a reason" in await site.refusal("halt", "--reason", " ")
    assert "no store" in await site.refusal("halt", "--reason", "Why", SAYSO_DATA="elsewhere")
    assert not (await site.json("halt", "--status"))["halted"]
