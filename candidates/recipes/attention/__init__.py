"""Flash attention on NVIDIA's tensor cores."""
