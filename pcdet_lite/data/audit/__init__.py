"""The checks behind `diagnose`. Each is a function that yields findings."""
