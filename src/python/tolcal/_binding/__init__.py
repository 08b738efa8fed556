"""The library, as ctypes sees it. pytest imports this package in every run, so it stays empty."""
