"""What a check has to say."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Verdict:
    number: int
    claim: str
    examined: Counter[str] = field(default_factory=Counter)
    """How many cases of each kind the run gave it. With none, it has shown nothing."""
    violations: list[str] = field(default_factory=list)

    def require(self, case: str, holds: object, otherwise: str) -> None:
        self.examined[case] += 1
        if not holds:
            self.violations.append(otherwise)
