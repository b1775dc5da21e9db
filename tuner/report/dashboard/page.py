"""Packs the results, the scripts and the charting library into one HTML file."""

import base64
import gzip
import json
import secrets
from collections.abc import Sequence
from importlib import resources
from string import Template

from plotly.offline import get_plotlyjs

from tuner.report.dashboard.history import Observation
from tuner.report.dashboard.sections import PageSection

_ASSETS = resources.files(__package__) / "assets"


def render_page(sections: Sequence[PageSection]) -> str:
    """No name is ever part of the markup: the results travel as gzipped JSON, in Base64."""
    results = json.dumps(sections, default=_fields, separators=(",", ":"), allow_nan=False)
    return Template(_read("page.html")).substitute(
        nonce=secrets.token_hex(16),
        style=_read("style.css"),
        results=_base64(gzip.compress(results.encode(), compresslevel=6)),
        plotly=get_plotlyjs(),
        import_map=_import_map(),
    )


def _fields(value: object) -> dict[str, object]:
    return value.as_point() if isinstance(value, Observation) else vars(value)


def _import_map() -> str:
    """Lets the scripts import one another by name, with no file to fetch."""
    imports = {
        name.removesuffix(".js"): f"data:text/javascript;base64,{_base64(_read(name).encode())}"
        for name in sorted(path.name for path in _ASSETS.iterdir())
        if name.endswith(".js")
    }
    return json.dumps({"imports": imports})


def _read(asset: str) -> str:
    return (_ASSETS / asset).read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
