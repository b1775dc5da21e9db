"""As much of a shell's syntax as it takes to find commands in a script. Nothing is ever run."""

import re

from tuner.inputs.shape_files.memo import Memo
from tuner.inputs.shape_files.spelling import LineError

# Commands that may name a benchmark without running it, and then those that may run one.
_INERT = "echo|printf|cd|pushd|mkdir|rm|cp|mv|ln|ls|cat|tee|grep|touch|chmod|which|make|cmake"
_OTHERS = (
    "export|set|unset|source|popd|read|exit|return|wait|sleep|trap|shift|local|declare|function|"
    "for|while|until|done|if|elif|fi|case|esac|ulimit|date|pwd|module|bash|sh|"
    "python3?|pip|git|docker|conda|rocm-smi|amd-smi|rocminfo"
)
_COMMENT = re.compile(r"""(?:^[\s"]*(?:#|//)|\s#(?![0-9])).*""")
# What a shell takes for one word, whatever is in it.
_GROUP = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`|\([^()]+\)""")
_SEPARATOR = re.compile(r";|&&|\|\|")
_BEFORE_A_COMMAND = re.compile(r"[\s+{}()]*(?:(?:\w+\+?=\S*|sudo|do|then|else)(?:\s+|$))*", re.I)
_COMMAND = re.compile(rf"$|\w+ *\(\)|\. |(?:{_INERT}|{_OTHERS})(?:\s|$)", re.IGNORECASE)
_MENTION = re.compile(
    rf"""^[\s"]*(?:#|//)|\s#(?![0-9])|(?:^[\s+]*|[;&|]\s{{0,8}})(?:{_INERT})\s[^;&|]*$""",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(r"""\s*(?:export\s+)?(\w+)=("[^"]*"|'[^']*'|\S*)\s*(?:#.*)?""")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_PROGRAM = re.compile("miopendriver|blas(?:lt)?-bench|ckprofiler", re.IGNORECASE)
# Each choice opens with a plain character, which makes a search several times quicker.
_END_OF_COMMAND = re.compile(r"#(?<=\s#)|\||;|&(?<!>&)(?!>)")
_REDIRECT = re.compile(r"(?:\s[12]|&)?[<>]+&?\s*\S*")
_QUOTING = str.maketrans("", "", "\"'\\")
_LONGEST_VALUE = 1024
_MOST_VARIABLES_IN_A_LINE = 8


def is_shell_line(line: str) -> bool:
    """Whether it has only comments, and the commands that stand around a benchmark's."""
    if _COMMENT.match(line):
        return True
    commands = _SEPARATOR.split(_COMMENT.sub("", _GROUP.sub("word", line)))
    return all(_COMMAND.match(_BEFORE_A_COMMAND.sub("", each, count=1)) for each in commands)


def only_mentions(prefix: str) -> bool:
    """Whether what follows is in a comment, or is the argument of a command such as `echo`."""
    return bool(_MENTION.search(prefix))


def first_command(text: str) -> tuple[str, str]:
    """The command without its redirects, and the rest of the line."""
    end = found.start() if (found := _END_OF_COMMAND.search(text)) else len(text)
    command = text[:end]
    return _REDIRECT.sub("", command) if ">" in command or "<" in command else command, text[end:]


def words_of(command: str) -> list[str]:
    """It may end a subshell, or have a spreadsheet's commas after it."""
    command = command.translate(_QUOTING).rstrip(")`, \t")
    if "$(" in command or "`" in command:
        raise LineError("it uses another command's output, and nothing in a file is ever run")
    return command.split()


class Programs:
    """The variables in which a script keeps a tool's name, and perhaps some of its flags."""

    def __init__(self) -> None:
        self._values = Memo[str, str]()

    def note(self, line: str) -> bool:
        """Returns whether the line is an assignment and nothing more."""
        if not (assignment := _ASSIGNMENT.fullmatch(line)):
            return False
        name, value = assignment.groups()
        self._values.pop(name, None)
        if _PROGRAM.search(value) and len(value) <= _LONGEST_VALUE:
            self._values.keep(name, value.strip("\"'"), _LONGEST_VALUE)
        return True

    def expand(self, line: str) -> str:
        def value(variable: re.Match[str]) -> str:
            return self._values.get(variable[1] or variable[2], variable[0])

        return _VARIABLE.sub(value, line, _MOST_VARIABLES_IN_A_LINE) if self._values else line
