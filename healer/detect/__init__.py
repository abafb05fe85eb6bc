"""Snapshot -> findings. Pure: no I/O and no clock.

Each module of this package whose name is a kind of finding is a detector. It has
`detect(snapshot)`, which yields Findings, Notes and Memos, and may have `probes(snapshot)`, which
yields the questions whose answers `detect` will look for.
"""
