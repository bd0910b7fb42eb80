from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """A note belongs to the diagnostic before it. Line 0 means no particular line."""

    severity: str
    file: str | None
    line: int
    column: int
    message: str


class Error(Exception):
    """Its text is what the command line would print."""

    def __init__(self, text: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(text)
        self.diagnostics = list(diagnostics)


class CompileError(Error):
    """The source was rejected."""


class InputError(Error, ValueError):
    """An argument does not suit the kernel."""


class UsageError(Error, ValueError):
    """An option makes no sense."""


class Fault(Error, RuntimeError):
    """A race, a deadlock, an access out of bounds or a failed `require`."""


class KernelWarning(UserWarning):
    """A warning from the compiler or the simulator, or a conversion of an argument."""
