"""What `probe` and `commission` have to say, and how it is shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from controller.errors import RunError
from controller.service.faults import ActiveFault
from firmware_bridge.errors import DeviceError


class Grade(StrEnum):
    OK = "ok"
    NOTE = "note"
    FIX = "FIX"


@dataclass(frozen=True)
class Finding:
    grade: Grade
    message: str
    hints: tuple[str, ...] = ()
    """What to do or look at, the likeliest first."""

    @classmethod
    def of(cls, subject: str, error: DeviceError) -> Self:
        return cls(Grade.FIX, f"{subject}: {error}", tuple(filter(None, error.causes)))

    @classmethod
    def of_fault(cls, fault: ActiveFault) -> Self:
        return cls(Grade.FIX, fault.message, fault.hints)

    def __str__(self) -> str:
        return "\n".join([f"{self.grade:<5} {self.message}", *(f"        - {hint}" for hint in self.hints)])


def count_problems(findings: Iterable[Finding]) -> int:
    return sum(finding.grade is Grade.FIX for finding in findings)


def report(findings: list[Finding]) -> None:
    """Print the findings, and fail if any needs fixing."""
    print("", *findings, "", sep="\n", flush=True)
    if problems := count_problems(findings):
        raise RunError(f"{problems} {'thing' if problems == 1 else 'things'} to fix")
