"""Filters, the search for words, and the box that takes an id."""

import html
import re
from urllib.parse import urlencode

import pytest

from sayso.adapters.http.console.urls import url_of
from sayso.records import listing, search
from tests.support.operated import operated
from tests.support.shop import shop


@pytest.fixture
async def bot(tmp_path):
    async with operated(shop(), tmp_path) as bot:
        yield bot


async def pages(bot, **query):
    """Each page of a list, following its link to the next."""
    found, path = [], f"/console/threads?{urlencode(query)}"
    while path:
        found.append((await bot.call("GET", path)).said)
        more = re.search(r'rel="next" href="(.*?)"', found[-1])
        path = more and html.unescape(more[1])
    return found


async def found(bot, **query):
    return "".join(
        re.findall(r'href="/console/threads/api:threads:(\d)"', "".join(await pages(bot, **query)))
    )


@pytest.mark.parametrize("on_redis", [False, True])
async def test_filters_combine_and_outlast_paging(tmp_path, request, monkeypatch, on_redis):
    monkeypatch.setattr("sayso.adapters.http.console.search.PAGE_SIZE", 1)
    url = request.getfixturevalue("redis_server").url if on_redis else ""
    async with operated(shop(), tmp_path, REDIS_URL=url) as bot:
        await bot.settle((12 - bot.runtime.now().hour) % 24 * 3600)  # Far from midnight.
        days = []
        for text, name in [
            ("give $5", "Ann Lee"),
            ("give $20", "Bo"),
            ("hi", "Ann Lee"),
            ("give $30", "Ann Lee"),
        ]:
            await bot.ask(text, name=name)
            days.append(f"{bot.runtime.now():%Y-%m-%d}")
            await bot.settle(86_400)
        for query, expected in [
            ({"tool": " Coupon "}, "421"),
            ({"tool": "lookup"}, ""),
            ({"person": "ann  LEE", "tool": "coupon"}, "41"),
            ({"person": "ann lee", "tool": "coupon", "status": "done"}, "1"),
            ({"person": "bo", "status": "done"}, ""),
            ({"from": days[1], "to": days[2]}, "32"),
            ({"from": days[1], "to": days[1], "person": "asker"}, "2"),
            ({"from": "0001-01-01", "to": "9999-12-31"}, "4321"),
            ({"to": days[2], "tool": "coupon", "words": "GIVE", "person": "", "status": ""}, "21"),
        ]:
            assert await found(bot, **query) == expected, query

        for thread in "13":
            await bot.ask("again", thread=thread)
            await bot.settle(60)
        for seconds in (60, 0):
            monkeypatch.setattr(listing, "_SECONDS_FOR_LATER", seconds)
            for query, expected in [
                ({"from": days[0], "to": days[0]}, "1"),
                ({"from": days[1], "to": days[1]}, "2"),
                ({"to": days[2]}, "213"),
                ({"to": days[2], "tool": "coupon", "words": "again"}, "1"),
            ]:
                assert await found(bot, **query) == expected, "a thread that went on later is still found"


async def test_a_search_says_how_far_it_got_and_goes_on_from_there(bot, monkeypatch):
    monkeypatch.setattr(search, "MOST_THREADS", 2)
    first = await bot.thread(await bot.ask("a <b>needle</b>"))
    for _ in range(2):
        await bot.ask("hay")
    one, two = await pages(bot, words="needle")
    for words in ("Read 2 threads, back to", "Others have not been", "No match so far", "Search more"):
        assert words in one
    assert f"Read 1 more thread, back to {first.at:%d %b %Y, %H:%M} UTC" in two
    assert "None is left to search" in two
    assert "a &lt;b&gt;<mark>needle</mark>&lt;/b&gt;" in two

    monkeypatch.setattr(search, "MOST_SECONDS", 0)
    assert len(await pages(bot, words="needle")) == 3, "each page reads at least one thread"


async def test_bad_filters_are_refused_in_words(bot):
    for query, words in [
        ("from=yesterday", "like 2030-01-31"),
        ("from=2030-02-01&to=2030-01-01", "is after"),
    ]:
        response = await bot.call("GET", f"/console/threads?{query}")
        assert (response.status, words in response.said) == (400, True)
        assert 'href="/console/threads">Back to the page' in response.said
    for path in ("threads?words=%22&person=%00%ff&tool=%22", "find?id=a:%00:%ed%a0%80", "find"):
        assert (await bot.call("GET", f"/console/{path}")).status in (200, 303)


async def test_the_box_takes_an_id_as_it_is_copied_and_otherwise_searches(bot):
    async def goes_to(text):
        return (await bot.call("GET", f"/console/find?{urlencode({'id': text})}")).headers["Location"]

    thread = await bot.thread(await bot.ask("give $20"))
    odd, here, asked = await bot.ask("hello", thread="a b/c."), url_of(thread.id), thread.approvals.open[0]
    id = asked.request.id
    for text in (
        *(f"{id}{revision}" for revision in ("", ".1", ".1.", ", revision 2", " (rev 1)")),
        *(form.format(id) for form in (" `{}` ", "“{}”", "It is request {}.", "\u200b{}\u00a0")),
        f"{id.upper()}.1  approval  coupon",
        *(form.format(thread.id) for form in ("{}", "'{}'.", "{}: postponed for 1 s.", '"thread": "{}",')),
        f"<{bot.url}{here}?until=3#main>",
        f"{bot.url}{here.replace(':', '%3A')}.",
    ):
        assert await goes_to(text) == here, text
    assert await goes_to(odd) == await goes_to(bot.url + url_of(odd)) == url_of(odd)

    await bot.call("POST", f"{here}/cancel")
    await bot.settle(1)
    await bot.call("POST", f"{here}/fork")
    await bot.settle()
    assert await goes_to(f"{id}.1") == here, "a closed request is found, and not in the fork"
    assert await goes_to("late & lost") == "/console/threads?words=late+%26+lost"


async def test_a_title_stays_the_first_message(bot):
    thread_id = await bot.ask("first words", name="Ann")
    await bot.ask("second thoughts", name="Bo", thread="1")
    listed, own = [(await bot.call("GET", path)).said for path in ("/console/threads", url_of(thread_id))]
    assert ("first words" in listed, "second thoughts" in listed, "<bdi>Ann<" in listed) == (
        True,
        False,
        True,
    )
    assert "<title>first words ·" in own
