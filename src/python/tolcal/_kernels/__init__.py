"""Judging a kernel by running it again on nudged inputs. The statistics are the library's."""
