"""Failures as problem replies."""

from tests.helpers import refusal


def test_many_bad_cells_give_a_short_reply(client):
    assert refusal(client, "/kmeans/fit", data=[[None, None]] * 2000, n_clusters=2)
