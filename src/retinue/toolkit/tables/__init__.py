"""Tables as people save them.

`reading` is the one reader: it gives a file's cells, and `header` finds their header. On those
stand `rows` for maps, `records` for cases and routing files, and `storing` for the `sql` tool.
"""
