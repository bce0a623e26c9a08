"""What `explain`, `check` and `plan` found."""

import html
import json
from collections.abc import Iterator, Mapping
from typing import Any

from meshwright import _core


class Report(Mapping[str, Any]):
    """It has the keys of `--json`, prints as the command does, and is a page in a notebook."""

    def __init__(self, printed: _core.Printed) -> None:
        self._fields: dict[str, Any] = json.loads(printed.json)
        self._text = printed.text.decode(errors="replace")
        self.html = printed.html.decode(errors="replace") or f"<pre>{html.escape(self._text)}</pre>"

    def extend_check(self, key: str, fields: Mapping[str, Any], text: str) -> None:
        """Adds a part that must pass too, before the verdict in the last line."""
        self._fields |= {key: fields, "passed": bool(self) and fields["passed"]}
        before = self._text.rstrip().rpartition("\n")[0]
        self._text = f"{before}\n{text}\n\n{'PASS' if self else 'FAIL'}\n"
        self.html = f"<pre>{html.escape(self._text)}</pre>"

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __bool__(self) -> bool:
        """False for a check that failed, so that `assert check(...)` can fail."""
        return bool(self._fields.get("passed", True))

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        style = "width:100%;height:640px;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
