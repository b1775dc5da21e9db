"""A check's findings as GitHub-flavoured Markdown, for a job's summary."""

import html
import re
from collections.abc import Iterable

from tuner.commands.check.findings import Findings
from tuner.report import check_text

# Within a word, as in `main$async_dispatch_0`, neither _ nor $ means anything.
_MARKUP = re.compile(r"[\\`*\[\]|~#]|(?<![^\W_])[_$]|[_$](?![^\W_])|^[-+]|(?<=\d)[.)](?= )")


def as_markdown(found: Findings) -> str:
    blocks = [f"## iree-tune check: {found.verdict}"]
    blocks.append(f"{_text(check_text.headline(found))} {_text(check_text.conditions(found))}")
    blocks.append("\n".join(f"- {_text(each)}" for each in check_text.remarks(found)))
    for title, columns, rows in check_text.tables(found):
        lines = [_row(_text(each.removeprefix(">")) for each in columns)]
        lines.append(_row("---:" if each.startswith(">") else "---" for each in columns))
        lines += (_row(map(_text, row)) for row in rows)
        blocks += [f"### {_text(title)}", "\n".join(lines)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _text(text: str) -> str:
    line = "".join(each if each.isprintable() else "?" for each in " ".join(text.split()))
    return html.escape(_MARKUP.sub(r"\\\g<0>", line), quote=False)
