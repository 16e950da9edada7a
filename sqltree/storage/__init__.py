"""Where things are kept, on a disk or in an object store, whatever format they have.

`locations` and `credentials` hold what the user gave. `filesystem` and `object_stores` reach it,
and `file_sets` expands globs and directories. Everything is written through `atomic`.
"""
