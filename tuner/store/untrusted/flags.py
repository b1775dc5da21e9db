"""The flags that a store may name by itself: those that only steer how code is made."""

import re
from collections.abc import Collection, Mapping

from tuner.compiler.toolchain import Toolchain, canonical_target
from tuner.errors import InputError

# By prefix. None takes a file or a program, starts a tool, or writes anything beside the output.
_FLAGS = {
    "iree-codegen": """
        add-tuner-attributes block-dynamic-dimensions-of-contractions emit-pipeline-constraints
        enable-default-tuning-specs experimental-verify-pipeline-constraints
        linalg-max-constant-fold-elements llvm-verbose-debug-info
        llvmgpu-enable-outer-reduction-tile-and-fuse llvmgpu-igemm-pad-convolution
        llvmgpu-matmul-c-matrix-threshold llvmgpu-test-tile-and-fuse-vectorize
        llvmgpu-use-direct-convolution llvmgpu-use-igemm
        llvmgpu-use-reduction-vector-distribution llvmgpu-use-tile-and-fuse-convolution
        llvmgpu-use-tile-and-fuse-matmul llvmgpu-use-vector-distribution
        llvmgpu-vectorize-pipeline mmt4d-use-intrinsics reorder-workgroups-strategy
        test-notify-transform-strategy-application""",
    "iree-config": "add-tuner-attributes",
    "iree-cuda": "target-features",
    "iree-dispatch-creation": """
        block-matmul-producer-fusion data-tiling element-wise-fuse-multi-reduction
        enable-aggressive-fusion enable-aggressive-reshape-movement enable-early-trunc-fusion
        enable-fuse-horizontal-contractions enable-fuse-padding-into-linalg-consumer-ops
        enable-fuse-padding-into-linalg-producer-ops enable-split-reduction
        experimental-multi-use-encoding-fusion experimental-set-data-tiling-ops fuse-multi-use
        opt-level propagate-collapse-across-expands set-encoding-strategy split-argmax-threshold
        split-argmax-tile-size split-matmul-reduction split-reduction-low-parallelism
        topk-split-reduction""",
    "iree-execution": "model",
    "iree-flow": "enable-pad-handling inline-constants-max-byte-length zero-fill-empty-tensors",
    "iree-global-opt": """
        data-tiling demote-contraction-inputs-operations demote-contraction-inputs-type
        enable-attention-v-transpose enable-early-materialization enable-qdq-to-integer-math
        enable-quantized-matmul-reassociation enable-sink-transpose-through-pad
        enable-sub-byte-quantized-storage enable-warn-on-uninitialized-values
        experimental-enable-edge-reshape-propagation propagate-transposes
        propagate-transposes-through-conv set-encoding-strategy use-im2col-for-convs""",
    "iree-global-optimization": "opt-level",
    "iree-hal": """
        executable-debug-level force-indirect-command-buffers indirect-command-buffers
        memoization""",
    "iree-input": """
        demote-f32-to-f16 demote-f64-to-f32 demote-i64-to-i32 promote-bf16-to-f32
        promote-f16-to-f32 type""",
    "iree-linalgext": "attention-softmax-max",
    "iree-llvmcpu": """
        check-linalg-vectorization debug-symbols disable-arm-sme-tiling disable-distribution
        disable-vector-peeling distribution-size enable-inner-tiled enable-llvm-ukernels
        enable-scalable-vectorization enable-ukernels enable-vector-contract-custom-kernels
        experimental-vectorize-to-transfer-gather fail-on-large-vector
        fail-on-out-of-bounds-stack-allocation force-arm-streaming loop-interleaving
        loop-unrolling loop-vectorization matmul-tile-bytes matmul-tile-undercount-whole-matrix
        max-allowed-number-of-native-vectors mlir-opt-level number-of-threads
        reassociate-fp-reductions riscv-aggressive-distribution skip-intermediate-roundings
        slp-vectorization stack-allocation-assumed-vscale stack-allocation-limit target-abi
        target-cpu target-cpu-features target-float-abi target-vector-width-in-bytes
        use-decompose-softmax-fuse use-fast-min-max-ops vector-pproc-strategy""",
    "iree-llvmgpu": """
        enable-shared-memory-reuse enable-small-float-emulation prefetch-num-stages
        set-workgroup-distribution-along shared-memory-limit test-combine-layout-transformation
        test-distribute-to-workgroups-using-forall test-load-to-transpose-load use-direct-load""",
    "iree-opt": """
        aggressively-propagate-transposes const-eval const-expr-hoisting
        const-expr-max-size-increase-threshold data-tiling experimental-early-data-tiling
        generalize-matmul level numeric-precision-reduction outer-dim-concat strip-assertions""",
    "iree-rocdl": "enable-buffer-instructions",
    "iree-rocm": """
        denormal-fp-math-f32 emit-debug-info enable-register-spill-warning
        enable-tensor-ukernels enable-ukernels encoding-layout-resolver llvm-global-isel
        llvm-slp-vec specialize-dispatches target-features waves-per-eu""",
    "iree-scheduling": "initialization-mode optimize-bindings",
    "iree-stream": """
        affinity-solver-max-iterations annotate-input-affinities emulate-memset
        experimental-transfer-to-replicate-globals experimental-unify-encoding-for-globals
        partitioning-favor resource-alias-mutable-bindings resource-index-bits
        resource-max-allocation-size resource-max-range resource-memory-model
        resource-min-offset-alignment""",
    "iree-torch": """
        allow-non-finites decompose-complex-ops emit-async-entry-points enable-shape-refinement
        externalize-transients use-strict-symbolic-shapes""",
    "iree-vm-bytecode-module": "strip-debug-ops strip-source-map",
    "iree-vm-target": """
        extension-f32 extension-f64 index-bits optimize-for-stack-size
        truncate-unsupported-floats""",
    "mlir": "disable-threading",
}
_PASSES = {
    "iree-preprocessing": """
        backward-data-conv-pipeline convert-1x1-filter-conv2d-to-matmul
        convert-conv-filter-to-channels-last convert-conv-to-channels-last
        convert-conv2d-to-img2col convert-strided-insert-slice-to-generic
        fold-attention-with-transpose generalize-linalg-matmul-experimental make-single-dispatch
        pad-linalg-ops pad-to-intrinsics promote-linalg-outputs
        swap-strided-insert-slice-with-contraction transpose-convolution-pipeline
        transpose-matmul-pass""",
    "iree-global-opt": """
        convert-conv2d-to-img2col demote-contraction-inputs generalize-linalg-named-ops
        propagate-linalg-transpose raise-special-ops""",
    "iree-flow": "canonicalize",
}


def _spelt_out(by_prefix: Mapping[str, str]) -> frozenset[str]:
    return frozenset(f"{key}-{name}" for key, names in by_prefix.items() for name in names.split())


HARMLESS_FLAGS = _spelt_out(_FLAGS)
_IN_PIPELINES = _spelt_out(_PASSES) | {"builtin.module", "func.func", "util.func"}
_IN_PIPELINES |= {"canonicalize", "cse"}
_FLAG = re.compile(r"--?(?P<name>[\w-]+)(?:=(?P<value>.*))?", re.ASCII)
_WORDS = re.compile(r"[\w.,+-]*", re.ASCII)
_PASS_OPTIONS = re.compile(r"\{[\w=, -]*\}", re.ASCII)
# Some other machines' triples make IREE look for a linker of theirs.
_TRIPLE = re.compile(r"(x86_64|aarch64|riscv64)-[\w-]*", re.ASCII)


def is_harmless(flag: object) -> bool:
    if not (isinstance(flag, str) and (found := _FLAG.fullmatch(flag))):
        return False
    name, value = found["name"], found["value"] or ""
    if name == "iree-preprocessing-pass-pipeline":
        passes = set(re.findall(r"[^(), ]+", _PASS_OPTIONS.sub(" ", value)))
        return bool(passes) and passes <= _IN_PIPELINES
    if name == "iree-llvmcpu-target-triple":
        return bool(_TRIPLE.fullmatch(value))
    return name in HARMLESS_FLAGS and bool(_WORDS.fullmatch(value))


def require_harmless(stored: Toolchain, given: Collection[str]) -> None:
    """A flag that the user has `given` is theirs, whatever it does."""
    if canonical_target(stored.target) != stored.target:
        raise InputError(f"The store names the target {stored.target!r}, which is none of ours.")
    if unknown := [flag for flag in stored.user_flags if not (is_harmless(flag) or flag in given)]:
        raise InputError(
            f"The store has {', '.join(map(repr, unknown))} among its flags. A flag can make "
            "iree-compile run a program or write a file, so only those that are known to be "
            "harmless are taken from a store. If you trust these, repeat all its flags with --flag."
        )
