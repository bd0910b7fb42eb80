import html
import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ._library import Context, Handle, decode, option_list


class Report:
    """The figures of one call. Index it like the JSON that `npucc run --report` writes."""

    def __init__(
        self, kernel: Handle, launch: Handle, options: Sequence[str], arguments: object
    ) -> None:
        self._kernel = kernel
        self._launch = launch
        self._options = options
        self._arguments = arguments  # the launch points into them

    def _text(self, launch: Handle, form: str) -> str:
        return decode(Context().fetch("report", launch, form.encode()))

    @cached_property
    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = json.loads(self._text(self._launch, "json"))
        return figures

    def __getitem__(self, key: str) -> Any:
        return self.figures[key]

    @property
    def time_us(self) -> float:
        """Simulated for an NPU, measured for the host."""
        return float(self["time_us"])

    @property
    def cycles(self) -> int | None:
        return self.figures.get("cycles")

    @cached_property
    def _profiled(self) -> Handle:
        """Profiling is slower, so it is a second run, made only when it is needed."""
        context = Context()
        options = option_list([*self._options, "--profile"])
        launch = context.create("launch", "launch_like", self._kernel, options, self._launch)
        context.call("run", launch)
        return launch

    def html(self) -> str:
        """The page that `npucc run --html` writes."""
        return self._text(self._profiled, "html")

    def trace(self) -> str:
        """A Chrome/Perfetto trace."""
        return self._text(self._profiled, "trace")

    def __repr__(self) -> str:
        return self._text(self._launch, "summary").rstrip()

    def _repr_html_(self) -> str:
        if not self["simulated"]:
            return f"<pre>{html.escape(repr(self))}</pre>"
        return (
            f'<iframe srcdoc="{html.escape(self.html())}" sandbox="allow-scripts" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )
