"""What healer costs on large pools, as ratios to a baseline of the same run."""
