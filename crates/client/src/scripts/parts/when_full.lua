#!lua flags=allow-oom
-- Keeping or ending a lease takes no more memory, so a full server must not refuse it.
