"""How often something is done."""

from __future__ import annotations

import re
from typing import Any

from monkeyrun.errors import UserError

_DURATION = re.compile(r"(?:(\d{1,9})d)?(?:(\d{1,9})h)?(?:(\d{1,9})m)?(?:(\d{1,9})s)?")
_SECONDS = (86400, 3600, 60, 1)


class Period:
    """So many batches, so much time, or an epoch. Once due, it stays so until it is restarted."""

    def __init__(self, length: int | str) -> None:
        self.batches = length if isinstance(length, int) else None
        self.seconds: float | None = None
        self.is_due = False
        self._started = 0.0
        if isinstance(length, str) and length != "epoch":
            match = _DURATION.match(length.replace(" ", ""))
            counts = match.groups("0") if match else ()
            self.seconds = sum(int(n) * unit for n, unit in zip(counts, _SECONDS, strict=True))
            if not self.seconds:
                fix = 'write a number of batches, a time such as "1h30m", or "epoch"'
                raise UserError(f"{length!r} is no period", fix)

    def batch_ended(self, batches: int, seconds: float) -> None:
        self.is_due |= self.batches is not None and batches % self.batches == 0
        self.is_due |= self.seconds is not None and seconds - self._started >= self.seconds

    def epoch_ended(self) -> None:
        self.is_due |= self.batches is None and self.seconds is None

    def restart(self, seconds: float) -> None:
        self.is_due, self._started = False, seconds

    def state_dict(self) -> dict[str, Any]:
        return {"is_due": self.is_due, "started": self._started}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.is_due, self._started = state["is_due"], state["started"]
