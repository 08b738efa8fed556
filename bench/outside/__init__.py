"""Kernels from liger-kernel and fla-core, with mistakes planted in their source."""
