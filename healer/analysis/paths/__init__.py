"""Matches that come to nothing although no job is matched twice, since each starts elsewhere.

A *path* is one schedd and one node. The negotiator's log has its matches, and the schedd has its
claims. In the order of their use:

    suspects   which paths are worth a question
    claims     what a schedd answers
    demand     whether the schedd had a job for a match: a healthy one also lets some go
    verdicts   which paths are broken
"""
