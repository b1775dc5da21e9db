"""Tells a script's benchmark commands from what stands around them. Nothing is ever run."""

import re
import shlex

from tuner.inputs.shape_files.fields import LineError

# Commands that may name a benchmark without running it, and then those that may run one.
_INERT = "echo|printf|cd|pushd|mkdir|rm|cp|mv|ln|ls|cat|tee|grep|touch|chmod|which|make|cmake"
_OTHERS = (
    "export|set|unset|source|popd|read|exit|return|wait|sleep|trap|shift|local|declare|function|"
    "for|while|until|done|if|elif|fi|case|esac|ulimit|date|pwd|module|bash|sh|"
    r"python\d?|pip|git|docker|conda|rocm-smi|amd-smi|rocminfo"
)
_COMMENT = re.compile(r"""(?:^[\s"]*(?:#|//)|\s#(?![0-9])).*""")
# What a shell takes for one word, whatever is in it.
_GROUP = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`|\([^()]+\)""")
_BEFORE_A_COMMAND = r"[\s+{}()]*+(?:(?:\w+\+?=\S*|sudo|do|then|else)(?:\s+|$))*+"
_COMMAND = re.compile(rf"{_BEFORE_A_COMMAND}($|\w+ *\(\)|\. |({_INERT}|{_OTHERS})(\s|$))", re.I)
_MENTION = re.compile(rf"{_COMMENT.pattern}|(^[\s+]*|[;&|]\s{{0,8}})({_INERT})\s[^;&|]*$", re.I)
_REDIRECT = re.compile(r"(?:\s[12]|&)?[<>]+&?\s*\S*")
_ASSIGNMENT = re.compile(r"""\s*(?:export\s+)?(\w+)=("[^"]*"|'[^']*'|\S*)\s*(?:#.*)?""")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_PROGRAM = re.compile("miopendriver|blas(?:lt)?-bench|ckprofiler", re.IGNORECASE)
_LONGEST_VALUE = 1024
_MOST_VARIABLES = 10_000
_MOST_VARIABLES_IN_A_LINE = 8


def is_shell_line(line: str) -> bool:
    """Whether it has only comments, and the commands that stand around a benchmark's."""
    commands = re.split(r";|&&|\|\|", _COMMENT.sub("", _GROUP.sub("word", line)))
    return bool(_COMMENT.match(line)) or all(map(_COMMAND.match, commands))


def only_mentions(prefix: str) -> bool:
    """Whether what follows is in a comment, or is the argument of a command such as `echo`."""
    return bool(_MENTION.search(prefix))


def words_of(command: str) -> list[str]:
    """It was cut out of a line, so it may close a quote or a subshell, or end in empty cells."""
    command = _REDIRECT.sub("", command).rstrip(")`, \t")
    if "$(" in command or "`" in command:
        raise LineError("it uses another command's output, and nothing in a file is ever run")
    try:
        words = shlex.split(re.sub(r"\s", " ", command), posix=False)  # no-break spaces too
    except ValueError:
        raise LineError("one of its quotes is never closed") from None
    return [bare for word in words if (bare := re.sub(r"""["'\\]""", "", word))]


class Variables(dict[str, str]):
    """Those in which a script keeps a tool's name, and perhaps some of its flags."""

    def assign(self, line: str) -> bool:
        """Returns whether the line is an assignment and nothing more."""
        if not (assignment := _ASSIGNMENT.fullmatch(line)):
            return False
        name, value = assignment.groups()
        self.pop(name, None)
        if _PROGRAM.search(value) and len(value) <= _LONGEST_VALUE and len(self) < _MOST_VARIABLES:
            self[name] = value.strip("\"'")
        return True

    def expand(self, line: str) -> str:
        return _VARIABLE.sub(
            lambda use: self.get(use[1] or use[2], use[0]), line, _MOST_VARIABLES_IN_A_LINE
        )
