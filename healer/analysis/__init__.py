"""Reasoning that detectors and `explain` share. Pure, like them: no I/O and no clock."""
