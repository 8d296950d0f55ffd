"""Collecting all that is wrong with a data set, so that the user hears it at once."""

from dataclasses import dataclass, field

from pollen_jax.console import log
from pollen_jax.errors import InputError

MOST_SHOWN = 20


@dataclass
class Problems:
    warnings: list[str] = field(default_factory=list)  # mended, or only worth knowing
    errors: list[str] = field(default_factory=list)  # cannot be mended without guessing

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def refuse(self, text: str) -> None:
        self.errors.append(text)

    def settle(self) -> None:
        """Raise the errors if there are any, or else log the warnings."""
        if self.errors:
            raise InputError("\n".join(_first(self.errors)))
        for text in _first(self.warnings):
            log.warning(text)
        self.warnings.clear()


def _first(texts: list[str]) -> list[str]:
    if len(texts) <= MOST_SHOWN:
        return texts
    return [*texts[:MOST_SHOWN], f"… and {len(texts) - MOST_SHOWN} more: `inspect` lists them all."]
