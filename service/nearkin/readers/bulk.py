"""The body of a large, regular text file, by DuckDB. It is told everything, and guesses nothing."""

from collections.abc import Sequence

import numpy as np

from nearkin.readers.cells import BYTES_A_NUMBER, BYTES_A_STRING, Fetched, Order
from nearkin.readers.database import database, literal
from nearkin.readers.layout import Layout
from nearkin.readers.regular import Irregular, body_lines, check_rows
from nearkin.readers.upload import Upload
from nearkin.runtime.memory import reserve
from nearkin.runtime.threads import thread_count

_BUFFER = 2**23  # twice the longest line


def fetch_bulk(upload: Upload, layout: Layout, delimiter: str, order: Order) -> Fetched:
    import duckdb

    lines = body_lines(upload, layout, order)
    row_bytes = BYTES_A_NUMBER * len(order.numbers) + BYTES_A_STRING * len(order.texts)
    reserve(len(lines) * row_bytes + (upload.size if order.texts else 0), "Reading the file")
    selected = [_as_number(f"c{place}", layout.sample[place], order) for place in order.numbers]
    selected += [f"coalesce(c{place}, '')" for place in order.texts]
    # Python takes far longer to hash what may be ids.
    keys = [p for p in order.texts if len(set(layout.sample[p])) == len(layout.sample[p])]
    selected += [
        f"CASE WHEN c{place} <> '' THEN hash(c{place}) ELSE 0 END::UBIGINT" for place in keys
    ]
    columns = ", ".join(f"'c{place}': 'VARCHAR'" for place in range(layout.width))
    buffers = thread_count() * (4 * min(_BUFFER, upload.size) + 2**17 * layout.width)
    path = upload.path()
    query = f"""
        SELECT {", ".join(f"{sql} AS v{place}" for place, sql in enumerate(selected))}
        FROM read_csv(
            {literal(path)}, auto_detect = false, columns = {{{columns}}}, header = false,
            skip = {layout.first_line - 1}, delim = {literal(delimiter)}, quote = '"', escape = '"',
            strict_mode = true, compression = 'none', buffer_size = {_BUFFER},
            max_line_size = {_BUFFER}
        )"""
    try:
        with database(path, 4 * _BUFFER + buffers) as connection:
            fetched = list(connection.execute(query).fetchnumpy().values())
    except duckdb.Error:
        raise Irregular from None
    if len(fetched[0]) != len(lines):
        raise Irregular
    arrays = map(np.asarray, fetched)
    numbers = [next(arrays) for _ in order.numbers]
    check_rows(numbers, layout, order)
    texts = [next(arrays).tolist() for _ in order.texts]
    hashes = {place: np.append(next(arrays).view(np.int64), 0) for place in keys}
    return Fetched(numbers, texts, lines, hashes=hashes)


def _as_number(name: str, first: Sequence[str], order: Order) -> str:
    odd = ["false" if order.decimal == "." else f"contains({name}, '.')"]
    if not any("." in cell or "," in cell for cell in first):  # perhaps codes, such as 007
        odd.append(rf"strlen({name}) > 15 OR ({name} < '1' AND {name} ~ ' *(0\d|\+).*')")
    text = f"replace({name}, ',', '.')" if order.decimal == "," else name
    blanks = ", ".join(literal(word) for word in sorted(order.blanks) if word.isprintable())
    return f"""coalesce(
        CASE WHEN {" OR ".join(odd)} THEN NULL ELSE TRY_CAST({text} AS DOUBLE) END,
        CASE WHEN {name} IS NULL OR list_contains([{blanks}], lower(trim({name})))
            THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END
    )"""
