"""A check's findings as GitHub-flavoured Markdown, for a job's summary."""

import html
import re
from collections.abc import Iterable

from tuner.commands.check.findings import Findings
from tuner.report import check_text

# Within a word, as in `main$async_dispatch_0`, neither _ nor $ means anything.
_MARKUP = re.compile(r"[\\`*\[\]|~#]|(?<![^\W_])[_$]|[_$](?![^\W_])|^[-+]|(?<=\d)[.)](?= )")


def as_markdown(found: Findings) -> str:
    blocks = [f"## iree-tune check: {found.status}"]
    blocks.append(f"{_text(check_text.headline(found))} {_text(check_text.conditions(found))}")
    blocks.append("\n".join(f"- {_text(remark)}" for remark in check_text.remarks(found)))
    for title, columns, rows in check_text.tables(found):
        lines = [_row(_text(column.removeprefix(">")) for column in columns)]
        lines.append(_row("---:" if column.startswith(">") else "---" for column in columns))
        lines += (_row(_text(str(cell)) for cell in row) for row in rows)
        blocks += [f"### {_text(title)}", "\n".join(lines)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _text(text: str) -> str:
    line = "".join(letter if letter.isprintable() else "?" for letter in " ".join(text.split()))
    return html.escape(_MARKUP.sub(r"\\\g<0>", line), quote=False)
