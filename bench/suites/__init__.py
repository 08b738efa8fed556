"""pytest plug-ins that audited_suite.py loads into other projects' suites."""
