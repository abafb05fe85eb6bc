"""Puts what the logs show into words: a finding with its one cause and one advice, or a note."""
