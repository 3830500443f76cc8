"""Replies that have a profile: as JSON, as CSV with one line a cluster, or as an HTML report."""

from typing import Any

from starlette.responses import HTMLResponse

from nearkin.api.call import Answer, Call
from nearkin.api.encoding.csv_reply import csv_reply
from nearkin.api.encoding.replies import model_header
from nearkin.api.encoding.row_replies import json_of
from nearkin.api.media_types import CSV, HTML
from nearkin.models.results import Values
from nearkin.profiles.contrast import Trait
from nearkin.profiles.profile import ClusterProfile, Profile
from nearkin.reports.page import POLICY
from nearkin.services.profile import Profiled
from nearkin.services.replies import RowReply, with_notes
from nearkin.services.report import report_of

_CSV_FIGURES = 100
_KEEP_NOTE = "`keep` adds columns to the rows' CSV, which comes without `return_profile`."


def with_profile(reply: RowReply, profiled: Profiled) -> RowReply:
    """Adds a profile and its notes to the fields of a reply."""
    records = list(map(_record, profiled.profile.clusters))
    return reply._replace(fields=with_notes(reply.fields, *profiled.notes) | {"profile": records})


def profile_reply(call: Call, reply: RowReply, profiled: Profiled) -> Answer:
    """Writes a reply that has this profile, in the type that the caller prefers."""
    wanted, model_id = call.prefers(CSV, HTML), profiled.stored.model_id
    notes = reply.fields["notes"]
    if wanted == CSV:
        notes = (*notes, _KEEP_NOTE) if reply.keep else notes
        return csv_reply(_csv_columns(profiled.profile), model_id, notes)
    if wanted == HTML:
        headers = {"Content-Security-Policy": POLICY, **model_header(model_id)}
        return HTMLResponse(report_of(profiled, notes), headers=headers)
    return json_of(reply)


def _record(cluster: ClusterProfile) -> dict[str, Any]:
    record = cluster._asdict() | {
        "distinguishing": list(map(_trait_record, cluster.distinguishing)),
        "place": cluster.place and cluster.place._asdict(),
        "examples": cluster.examples or None,
    }
    return {name: value for name, value in record.items() if value is not None}


def _trait_record(trait: Trait) -> dict[str, Any]:
    record = {"column": trait.column, "kind": trait.kind}
    record |= {"category": trait.category} if trait.category else {}
    words = {"words": trait.words} if trait.words else {}
    figures = {"value": trait.value, "overall": trait.overall, "effect": round(trait.effect, 4)}
    return {**record, **words, **figures, "text": trait.text()}


def _csv_columns(profile: Profile) -> list[tuple[str, Values]]:
    """Gives headed columns with a line for each cluster, and each figure beside its overall."""
    lines = list(map(_csv_line, profile.clusters))
    own = {name: [line.get(name) for line in lines] for name in max(lines, key=len)}
    for name in ("weight", "words"):
        if all(value in (None, "") for value in own[name]):
            del own[name]
    columns: list[tuple[str, Values]] = list(own.items())
    for heading, values, _, _ in profile.comparisons(_CSV_FIGURES, False):
        heading = f"input_{heading}" if heading in own else heading
        columns += [(heading, values[:-1]), (f"{heading} overall", values[-1:] * len(lines))]
    return columns


def _csv_line(cluster: ClusterProfile) -> dict[str, Any]:
    plain = "cluster", "size", "share", "weight", "name", "summary"
    return {
        **{name: getattr(cluster, name) for name in plain},
        "distinguishing": "; ".join(trait.column for trait in cluster.distinguishing),
        "words": "; ".join(word for trait in cluster.distinguishing for word in trait.words),
        **(cluster.place._asdict() if cluster.place else {}),
        "typical_ids": "; ".join(map(str, cluster.typical_ids)),
    }
