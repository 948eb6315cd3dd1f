"""Marks that choose the server behind the `postgres` fixture, and so behind `world` and `rig`."""

import pytest

on_each_postgres = pytest.mark.parametrize("postgres", ["usual_postgres", "postgres18"], indirect=True)
on_postgres18 = pytest.mark.parametrize("postgres", ["postgres18"], indirect=True)
on_each_postgres_in_long_runs = pytest.mark.parametrize(
    "postgres", ["usual_postgres", pytest.param("postgres18", marks=pytest.mark.long)], indirect=True
)
