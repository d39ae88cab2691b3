"""The results folder: its format, and how it is written and read."""
