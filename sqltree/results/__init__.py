"""Writing scored rows, for `predict_to`. Start at `writing.write_scored`.

An engine only writes to a scratch path. What may be written over is settled here, in the same way
for every engine. `storage.atomic` then puts the result in place, whole or not at all.
"""
