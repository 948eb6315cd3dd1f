"""Keeps `make test` short where a slow variant of a test mostly repeats what another proves."""

import pytest


def variants(name, values, *, quick):
    """Parametrizes a test with all of `values`. Those not in `quick` run only in `make test-long`."""
    return pytest.mark.parametrize(
        name, [value if value in quick else pytest.param(value, marks=pytest.mark.long) for value in values]
    )
