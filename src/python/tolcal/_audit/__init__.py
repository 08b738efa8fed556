"""`pytest --tolcal-audit`: judging the comparisons of a suite as it stands.

While a test runs, `follow` writes its ops into a `log`. `comparers` notes the calls that compare,
and `by_hand` the comparisons that are spelled out in arithmetic. Afterwards the `sample` picks
those to judge. For each, `sides` finds the kernel's tensor, `recover` cuts the reference out of the
log, and `replay` makes functions of both, which a `supplier` runs for the library's judge.

`findings` gathers the results, for the `terminal`, the `page`, the `baseline` and the `patch`.
Only in a `child` process, and only if the user allows it, does `rerun` call a test again.
"""
