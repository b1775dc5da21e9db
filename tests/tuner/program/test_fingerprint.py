import pytest

from tests.support.programs import dispatch_of
from tuner.program.fingerprint import fingerprint

GEMM, DYNAMIC = "gemm:32x64x16,f32,nn", "gemm:?x64x16,f32,nn"


@pytest.mark.slow
def test_a_fingerprint_tells_what_a_dispatch_computes():
    others = ",relu", ",silu", ",bias", ",out=f16"
    shapes = GEMM, "gemm:32x64x16,f32,nt", DYNAMIC, *(GEMM + suffix for suffix in others)
    assert len({fingerprint(dispatch_of(shape)) for shape in shapes}) == len(shapes)
