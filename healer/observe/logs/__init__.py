"""Daemon logs -> events."""
