"""Recognizes a lack of memory, which is the machine's fault and neither an input's nor a kernel's.

Most of it is met in other processes, so only their messages show it.
"""

import re

ADVICE = "Free some memory, or lower --jobs."
_OF_HOST = re.compile(
    r"\bMemoryError\b|can't start new thread"  # Python
    r"|Cannot allocate memory|failed to map segment|std::bad_alloc"  # the system's libraries
    r"|LLVM ERROR: (out of memory|pthread_create failed)"
    r"|allocator failed the request"  # IREE's runtime
    r"|Memory allocation still failed"  # OpenBLAS
    r"|died of SIGKILL"  # the kernel's answer where it has overcommitted
)
_OF_GPU = re.compile(r"CUDA_ERROR_OUT_OF_MEMORY|hipErrorOutOfMemory")


def is_out_of_host_memory(message: str) -> bool:
    return bool(_OF_HOST.search(message))


def is_out_of_memory(message: str) -> bool:
    return is_out_of_host_memory(message) or bool(_OF_GPU.search(message))
