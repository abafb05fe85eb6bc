"""Matches that bring no claim. Three witnesses can show them, and each reports a `Loss`.

    log       the same job is matched again, the slot's ad stands still, or a daemon logs a failure
    verdicts  the schedd has made no claim on the node, although it had a job for the match
    ads       without any log: a slot's time in Matched grows, or cycles match and no job starts

`verdicts` judges the paths that `suspects` has chosen, by the answers that `claims` has read.
`causes` and `late` say why. `parties/links.py` says whose fault it is.
"""
