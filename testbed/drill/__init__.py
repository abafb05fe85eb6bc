"""The fire drill: one seeded schedule of faults, played with healer and without, then judged.

`catalogue` lists what can be injected, `schedule` deals it into rounds, `play` runs one round on
a real cluster and notes the `facts`, and `judge` holds them against the targets.
docs/measurements/drill.md gives the method.
"""
