"""Findings, policies and history -> decisions. Pure: no I/O and no clock."""
