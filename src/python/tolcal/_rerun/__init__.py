"""Playing a recorded computation in double, and again with noise. Nothing here knows an op by name.

Read tape.py and rule.py first, then plan.py, player.py and runners.py.
"""
