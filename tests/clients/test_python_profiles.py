"""Profiles and reports through the Python client."""

import pytest

from nearkin_client import Client
from tests.profiles.helpers import customers


@pytest.mark.parametrize("as_job", [False, True])
def test_a_profile_as_records_frames_and_a_page(client, as_job):
    frame, _ = customers(8)
    with Client(str(client.base_url), progress=as_job) as nearkin:
        fit = nearkin.fit("kmeans", frame, features=["age", "income"], return_profile=True)
        found = nearkin.profile(fit, frame)
        page = nearkin.report(fit, nearkin.upload(frame))
    assert found.profile == fit.profile
    summaries = [cluster["summary"] for cluster in fit.profile]
    assert list(found.to_pandas()["summary"]) == list(found.to_polars()["summary"]) == summaries
    assert summaries[0] in page.decode()
