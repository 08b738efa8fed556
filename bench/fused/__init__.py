"""Correct and broken fused kernels, emulated on the CPU; `cases.recipes()` lists them."""
