"""`check_kernel`. The library decides; this package only supplies the runs that it asks for.

`checks` reads the words, and `runs` hands the library a `supplier`. That makes each run's `inputs`
and `weights`, and calls the `kernel` and the `reference`, or one of its `controls`.
"""
