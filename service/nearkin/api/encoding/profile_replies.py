"""Replies that have a profile: as JSON, as CSV with one line a cluster, or as an HTML report."""

from starlette.responses import HTMLResponse

from nearkin.api.computing import Answer, Call
from nearkin.api.encoding.csv_reply import csv_reply
from nearkin.api.encoding.row_replies import CSV, json_of
from nearkin.reports.page import POLICY
from nearkin.services.profile import Profiled
from nearkin.services.replies import RowReply
from nearkin.services.report import report_of

HTML = "text/html"

_KEEP_NOTE = "`keep` adds columns to the rows' CSV, which comes without `return_profile`."


def with_profile(reply: RowReply, profiled: Profiled) -> RowReply:
    """Adds a profile and its notes to the fields of a reply."""
    notes = (*reply.fields["notes"], *profiled.notes)
    return reply._replace(fields=reply.fields | {"notes": notes, "profile": profiled.as_json()})


def profile_reply(call: Call, reply: RowReply, profiled: Profiled) -> Answer:
    """Writes a reply that has this profile, in the type that the caller prefers."""
    wanted, model_id = call.prefers(CSV, HTML), profiled.stored.model_id
    notes = reply.fields["notes"]
    if wanted == CSV:
        return csv_reply(profiled.as_csv(), model_id, (*notes, _KEEP_NOTE) if reply.keep else notes)
    if wanted == HTML:
        headers = {"Content-Security-Policy": POLICY}
        headers |= {"Nearkin-Model-Id": model_id} if model_id else {}
        return HTMLResponse(report_of(profiled, notes), headers=headers)
    return json_of(reply)
