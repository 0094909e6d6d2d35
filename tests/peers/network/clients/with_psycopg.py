"""Uses COPY, LISTEN and cancel on the database in DATABASE_URL."""

import os
import threading

import psycopg

url = os.environ["DATABASE_URL"]
with psycopg.connect(url, autocommit=True) as first, psycopg.connect(url, autocommit=True) as second:
    first.execute("create temporary table lines (number int, text text)")
    with first.cursor().copy("copy lines from stdin") as copy:
        for number in range(20_000):
            copy.write_row((number, "x" * 100))
    with first.cursor().copy("copy lines to stdout") as copy:
        print("copied", sum(1 for _ in copy.rows()))

    first.execute("listen news")
    second.execute("notify news, 'hello'")
    print("heard", next(first.notifies(timeout=60, stop_after=1)).payload)

    def cancel_once_it_sleeps():
        while not second.execute("select from pg_stat_activity where wait_event = 'PgSleep'").rowcount:
            pass
        first.cancel_safe()

    threading.Thread(target=cancel_once_it_sleeps, daemon=True).start()
    try:
        first.execute("select pg_sleep(60)")
    except psycopg.errors.QueryCanceled:
        print("cancelled")
