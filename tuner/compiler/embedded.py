"""IREE's compiler within this process, through its C API.

The Python bindings cannot start from a later phase, nor turn the verifier off.
"""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from tuner.compiler.iree_compile import executable

_ERROR_SEVERITY = 2
_WHOLE_PIPELINE = 0
_SOURCE_NAME = b"<stdin>"  # as iree-compile names it, since a binary holds its source's locations

_OnDiagnostic = ctypes.CFUNCTYPE(None, c_int, c_void_p, c_size_t, c_void_p)
_Out = POINTER(c_void_p)
# Each function's result, and then its parameters. A result that is an error is null on success.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "GlobalInitialize": (None,),
    "SetupGlobalCL": (None, c_int, POINTER(c_char_p), c_char_p, c_bool),
    "SessionCreate": (c_void_p,),
    "SessionDestroy": (None, c_void_p),
    "SourceWrapBuffer": (c_void_p, c_void_p, c_char_p, c_char_p, c_size_t, c_bool, _Out),
    "SourceDestroy": (None, c_void_p),
    "InvocationCreate": (c_void_p, c_void_p),
    "InvocationDestroy": (None, c_void_p),
    "InvocationEnableCallbackDiagnostics": (None, c_void_p, c_int, _OnDiagnostic, c_void_p),
    "InvocationSetCompileFromPhase": (None, c_void_p, c_char_p),
    "InvocationSetVerifyIR": (None, c_void_p, c_bool),
    "InvocationParseSource": (c_bool, c_void_p, c_void_p),
    "InvocationPipeline": (c_bool, c_void_p, c_int),
    "InvocationOutputVMBytecode": (c_void_p, c_void_p, c_void_p),
    "OutputOpenMembuffer": (c_void_p, _Out),
    "OutputMapMemory": (c_void_p, c_void_p, _Out, POINTER(c_uint64)),
    "OutputDestroy": (None, c_void_p),
}


class EmbeddedCompiler:
    """A process can have only one, as its flags are global. An unknown flag ends the process."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._library = ctypes.CDLL(str(executable().with_name("libIREECompiler.so")))
        for name, (result, *parameters) in _SIGNATURES.items():
            function = getattr(self._library, f"ireeCompiler{name}")
            function.restype, function.argtypes = result, parameters
        words = [bytes(executable()), *(flag.encode(errors="surrogateescape") for flag in flags)]
        self._command_line = (c_char_p * len(words))(*words)  # LLVM keeps pointers into it
        self._call("GlobalInitialize")
        self._call("SetupGlobalCL", len(words), self._command_line, b"", False)

    def compile(self, program: str, from_phase: str) -> bytes | None:
        """Without the verifier. None after any error, even one that the compiler goes on from."""
        severities: list[int] = []
        on_diagnostic = _OnDiagnostic(lambda severity, *_: severities.append(severity))
        text, source, output = program.encode() + b"\0", c_void_p(), c_void_p()
        with ExitStack() as handles:
            session = self._call("SessionCreate")  # a new one, as a session caches specs by path
            handles.callback(self._call, "SessionDestroy", session)
            self._require(
                "SourceWrapBuffer", session, _SOURCE_NAME, text, len(text), True, byref(source)
            )
            handles.callback(self._call, "SourceDestroy", source)
            self._require("OutputOpenMembuffer", byref(output))
            handles.callback(self._call, "OutputDestroy", output)
            invocation = self._call("InvocationCreate", session)
            handles.callback(self._call, "InvocationDestroy", invocation)

            self._call("InvocationEnableCallbackDiagnostics", invocation, 0, on_diagnostic, None)
            self._call("InvocationSetCompileFromPhase", invocation, from_phase.encode())
            self._call("InvocationSetVerifyIR", invocation, False)
            is_compiled = self._call("InvocationParseSource", invocation, source) and self._call(
                "InvocationPipeline", invocation, _WHOLE_PIPELINE
            )
            if not is_compiled or _ERROR_SEVERITY in severities:
                return None
            self._require("InvocationOutputVMBytecode", invocation, output)
            contents, size = c_void_p(), c_uint64()
            self._require("OutputMapMemory", output, byref(contents), byref(size))
            return ctypes.string_at(contents, size.value)

    def _call(self, name: str, *arguments: object) -> Any:
        return getattr(self._library, f"ireeCompiler{name}")(*arguments)

    def _require(self, name: str, *arguments: object) -> None:
        if self._call(name, *arguments):
            raise RuntimeError(f"ireeCompiler{name} failed")
