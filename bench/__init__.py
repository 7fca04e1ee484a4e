"""Benchmarks of fastbp against its peers. Run them with ``pytest bench``."""
