"""What a clustering's clusters are like."""

from fastapi import APIRouter

from nearkin.api.call import Answer, Call
from nearkin.api.computing import computing
from nearkin.api.encoding.profile_replies import profile_reply, with_profile
from nearkin.api.media_types import CSV, HTML
from nearkin.api.openapi.profile_schemas import ProfileReply
from nearkin.services.models import named_model
from nearkin.services.profile import ProfileRequest, profile_table
from nearkin.services.replies import RowReply

router = APIRouter(tags=["Models"])


@computing(
    router,
    "/models/{model_id}/profile",
    request=ProfileRequest,
    reply=ProfileReply,
    example={"data": "iris"},
    also=[CSV, HTML],
)
def profile_model(call: Call, body: ProfileRequest) -> Answer:
    """Describe each cluster in plain words.

    Every column of `data` can describe a cluster, whether or not it is a feature. The rows of the
    fit keep their labels, and any others are predicted. By `Accept`, the profile comes as CSV, or
    as an HTML report with pictures and scores.
    """
    profiled = profile_table(call.store, named_model(call.store, call.path["model_id"]), body)
    reply = RowReply({"model_id": profiled.stored.model_id, "notes": ()})
    return profile_reply(call, with_profile(reply, profiled), profiled)
