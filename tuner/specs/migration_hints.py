"""Says how today's IREE spells what a spec for an earlier release holds."""

import difflib
import re

# What a line holds, and what to write in its place.
_RENAMED = {
    r"\bLLVMGPU(\w+)": r"pipeline = #iree_gpu.pipeline<\1>",
    r"\bCPU([A-Z]\w+)": r"pipeline = #iree_cpu.pipeline<\1>",
    r"\bTransformDialectCodegen\b": "pipeline = #iree_codegen.transform_dialect_codegen",
    r"(?<=[<=]) ?None\b": "pipeline = #iree_codegen.no_pipeline",
}
_RENAMED_OPTIONS = {
    "prefetch_shared_memory = true": "prefetch_num_stages = 2",
    "prefetch_shared_memory = false": "prefetch_num_stages = 0",
}


def migration_hint(message: str, rest: str, line: str) -> str | None:
    """`message` is the parser's, and `rest` is the line from where the parser stopped."""
    if (choices := message.partition("to be one of: ")[2]) and (word := re.match(r"\w+", rest)):
        return _nearest(word[0], choices.split(", "))
    if found := re.search(r"inherent attribute '(\w+)' cannot be parsed from attr-dict", message):
        return f"Take {found[1]} out of the braces: this IREE wants it in the op's own syntax."
    if found := re.search(r"custom op '(.+?)' is unknown", message):
        return f"This IREE has no {found[1]}, so remove what uses it."
    for old, new in _RENAMED_OPTIONS.items():
        if old in " ".join(line.replace("=", " = ").split()):
            return f"Write `{new}` in place of `{old}`."
    for pattern, new in _RENAMED.items():
        if found := re.search(pattern, line):
            return f"Name the pipeline as `{found.expand(new)}`."
    return None


def _nearest(word: str, choices: list[str]) -> str | None:
    # An intrinsic's name once had its input type first, and its result's last.
    family, *parts = word.split("_")
    turned = "_".join([family, *reversed(parts)])
    close = [turned] if turned in choices else difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {close[0]}?" if close else None
