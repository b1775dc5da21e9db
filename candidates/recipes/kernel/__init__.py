"""The parts of a kernel's IR that are the same for any instruction set."""
