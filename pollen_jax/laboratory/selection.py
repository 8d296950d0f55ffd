"""Which reports a table is made from."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass

from pollen_jax.laboratory.names import folded
from pollen_jax.reports.options import Kind


@dataclass(frozen=True, kw_only=True)
class Selection:
    kind: Kind | None = None
    """Only samples of this kind."""
    match: str = ""
    """Only those whose name or report number holds this text, or that have it as a detail, such
    as a client or a site."""
    since: datetime.date | None = None
    """Only those of this sample date or later."""
    until: datetime.date | None = None
    """Only those of this sample date or earlier."""

    def holds(self, kind: Kind, names: Sequence[str], details: dict[str, str]) -> bool:
        """A detail must match as a whole, so that Meier's table does not get Obermeier's honeys."""
        text, date = folded(self.match), details.get("date", "")
        return (
            self.kind in (None, kind)
            and (not self.since or date >= self.since.isoformat())
            and (not self.until or "" < date <= self.until.isoformat())
            and (
                not text
                or any(text in folded(name) for name in names)
                or text in map(folded, details.values())
            )
        )
