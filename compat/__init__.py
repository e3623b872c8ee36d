"""Checks Leasehold against real servers and real clients. Run it with compat/run."""
