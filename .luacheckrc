std = "lua51"
-- The sandbox's own scripts reshape the standard libraries, and use Luau's additions to them.
globals = { "_G", "math", "string", "table" }
max_line_length = 120
read_globals = { "bit32", "gcinfo" }
