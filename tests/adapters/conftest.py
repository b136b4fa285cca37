from unittest import mock

import pytest

from sayso.runtime import halting


@pytest.fixture(autouse=True)
def _halt_at_once():
    """A halt waits a second for workers that are about to act. These tests have none."""
    with mock.patch.dict(halting.halt.__kwdefaults__, settle=0):
        yield
