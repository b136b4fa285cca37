import asyncio

import pytest

from sayso.adapters.sandbox.file_watcher import saves


@pytest.fixture
async def first_noticed(tmp_path, monkeypatch):
    """Save some files over and over, since nothing says when a watch has begun, until one is noticed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app/env").mkdir(parents=True)
    (tmp_path / "app/env/pyvenv.cfg").touch()
    watch = saves(tmp_path / "app")

    async def save(*names):
        noticed = asyncio.ensure_future(anext(watch))
        while not noticed.done():
            for name in names:
                (tmp_path / name).parent.mkdir(exist_ok=True)
                (tmp_path / name).write_text("saved")
            await asyncio.wait([noticed], timeout=0.25)
        return noticed.result().relative_to(tmp_path).as_posix()

    yield save
    await watch.aclose()


@pytest.mark.parametrize("name", ["app/z.py", "app/z.md", "app/z.txt", "app/prompts/z.jinja", ".env"])
async def test_only_the_apps_own_files_count(first_noticed, name):
    ignored = ["a.py", "app/a.db", "app/.#a.py", "app/env/a.py", "app/.sayso/a.txt", "app/data/a.txt"]
    assert await first_noticed(*ignored, name) == name


async def test_a_folder_made_later_is_watched_too(first_noticed):
    await first_noticed("app/z.py")
    while (noticed := await first_noticed("app/new/prompt.md")) == "app/z.py":
        pass
    assert noticed == "app/new/prompt.md"
