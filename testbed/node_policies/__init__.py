"""A seeded search for a node policy under which a quarantine disturbs a running job.

    python -m testbed.node_policies --cases 200 --seed 1

`generate` makes up the policies, and `search` tries each on a real startd with a job running.
"""
