import weakref

from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.core.identity_cache import IdentityCache


class Key:
    def __init__(self, name):
        self.name = name


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 3), st.integers(0, 40)), max_size=8))
def test_each_key_is_worked_out_once_however_its_history_is_edited(edits):
    cache, keys, worked, made = IdentityCache(), [], [], 0

    def compute(key):
        worked.append(key.name)
        return key.name

    for place, removed, added in edits:
        keys[place : place + removed] = map(Key, range(made, made + added))
        made += added
        assert cache.get_all(keys, compute) == [key.name for key in keys]
    assert sorted(worked) == list(range(made))


def test_it_keeps_no_key_alive_even_one_that_a_history_repeats():
    cache = IdentityCache()
    for repeats in (1, 2):
        keys = [Key(n) for n in range(40)] * repeats
        cache.get_all(keys, lambda key: key.name)
        watchers = list(map(weakref.ref, keys))
        del keys
        assert not any(watcher() for watcher in watchers)
