"""Numbers the rows that share a hash, in bounded memory, as SQL's `row_number()` would.

That takes a sort, which Polars does in memory. So rows are first spread over buckets by their hash,
and within a bucket identical rows are held once, with their count.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pyarrow as pa

from sqltree.engines.polars.session import PolarsSession, scan_scratch
from sqltree.training.draws import HASH, NUMBER


def number_chunks(
    session: PolarsSession,
    chunks: Sequence[pl.LazyFrame],
    keys: Mapping[str, pl.Expr],
    chunk_rows: int,
) -> Iterator[pl.LazyFrame]:
    """Add the `keys` columns, and `NUMBER`: a row's place by `keys` among those with its `HASH`.

    The rows come back in another order, in chunks of at most `chunk_rows`.
    """
    if len(chunks) == 1:
        yield from _number_bucket(session, chunks[0], keys, chunk_rows)
        return
    for path in session.run(lambda: _write_buckets(chunks, session.directory)):
        bucket = scan_scratch(path)
        yield from _number_bucket(session, bucket, keys, chunk_rows)
        path.unlink()


def _write_buckets(chunks: Sequence[pl.LazyFrame], directory: Path) -> list[Path]:
    """Write each bucket's file by hand, as Polars' partitioned sink buffers without bound."""
    writers: dict[Path, pa.RecordBatchFileWriter] = {}
    with ExitStack() as files:
        for chunk in chunks:
            rows = chunk.with_columns(bucket=pl.col(HASH) % len(chunks)).collect()
            parts = rows.partition_by("bucket", as_dict=True, include_key=False)
            for (bucket,), part in parts.items():
                table = part.to_arrow()
                path = directory / f"bucket-{bucket}.arrow"
                if path not in writers:
                    writers[path] = files.enter_context(pa.ipc.new_file(path, table.schema))
                writers[path].write_table(table)
    return list(writers)


def _number_bucket(
    session: PolarsSession, bucket: pl.LazyFrame, keys: Mapping[str, pl.Expr], chunk_rows: int
) -> Iterator[pl.LazyFrame]:
    # Think of the bucket's rows as sorted, in places from 1. Then `end` is the place of a distinct
    # row's last copy, and `before` is the number of rows with a smaller hash.
    end, copies = pl.col("end"), pl.col("copies").cast(pl.Int64)
    distinct = session.collect(
        bucket.group_by(pl.all())
        .len("copies")
        .with_columns(**keys)
        .sort(HASH, *keys, nulls_last=True)
        .with_columns(end=copies.cum_sum())
        .with_columns(before=(end - copies).min().over(HASH))
    )
    rows = distinct["end"][-1]
    for start in range(0, rows, chunk_rows):
        places = pl.int_range(start + 1, min(start + chunk_rows, rows) + 1, eager=True)
        chunk = distinct[distinct["end"].search_sorted(places, side="left")]
        yield chunk.with_columns((places - chunk["before"]).alias(NUMBER)).lazy()
