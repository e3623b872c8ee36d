"""The driver for redis-py's Lock and python-redis-lock."""
