"""The child process behind `--backend torch:DEVICE`, `jax:PLATFORM` and `python:FILE.py`."""
