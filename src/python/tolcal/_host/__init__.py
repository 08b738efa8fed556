"""The machine that a check runs on: its memory, its terminal and its files."""
