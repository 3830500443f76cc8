"""Collects the reply of an evaluation."""

from dataclasses import dataclass, field
from typing import Any

from nearkin.messages import Note
from nearkin.models.results import RowResults
from nearkin.preprocessing.preparation import Prepared
from nearkin.scores.scorer import Scorer
from nearkin.services.replies import RowReply


@dataclass
class Scorecard:
    """Holds what an evaluation has found."""

    notes: list[Note] = field(default_factory=list)
    scores: dict[str, float | None] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)
    rows: RowResults | None = None
    scorer: Scorer | None = None  # of predictions, which a picture can show

    @classmethod
    def of(cls, prepared: Prepared) -> "Scorecard":
        """Begins a card with the notes on these rows, and the columns that counted."""
        return cls(list(prepared.notes), fields=prepared.preparation.describe())

    def reply(self, keep: list[str] | None) -> RowReply:
        """Builds the reply from all that was added."""
        return RowReply(
            {"scores": self.scores, **self.fields, "notes": self.notes}, self.rows, keep
        )
