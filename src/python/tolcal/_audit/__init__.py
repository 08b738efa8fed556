"""`pytest --tolcal-audit`: judging the comparisons of a suite as it stands.

While a test runs, `follow` writes its ops into a `log`, and `comparers` notes what it compares.
Afterwards `sides` finds the kernel's tensor, `recover` cuts the reference out of the log, `replay`
makes a function of it, and `judge` hands that to tolcal. If the check fails, `doubts` has
`again` run the test on nudged inputs. `findings` gathers the results, for `terminal` and `page`.
"""
