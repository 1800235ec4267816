"""A large ledger in seconds: copies of a real task and its run, made by SQLite itself."""

import sqlite3
from contextlib import closing


def multiply(database, task, tasks, runs):
    """Copy this task, and its one run, until there are so many. Half of the runs are its own."""
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("PRAGMA cache_size = -1000000")
        name, of_task = "'stored-' || n", f"'{task}'"
        copies = {"id": "printf('task_%012x', n)", "name": name}
        copies |= {
            "spec": f"json_set(spec, '$.name', {name})",
            "search": f"replace(search, name, {name})",
        }
        _copy(db, "tasks", f"id = {of_task}", tasks - 1, copies)
        other = f"printf('task_%012x', 1 + n / 2 % {max(tasks - 1, 1)})"
        # Spread over the last year, in order.
        moved = f" - ({runs} - n) * {365 * 86_400_000 // max(runs, 1)}"
        copies = {it: it + moved for it in ("scheduled_at", "started_at", "finished_at")}
        copies |= {"id": "printf('run_%012x', n)", "task_id": f"iif(n % 2, {of_task}, {other})"}
        copies |= {"slot": copies["scheduled_at"], "cause": "'schedule'", "by_hand": "0"}
        _copy(db, "runs", f"task_id = {of_task}", runs - 1, copies | {"session_id": "NULL"})


def _copy(db, table, which, count, changes):
    columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})") if row[1] != "seq"]
    names, values = (
        ", ".join(known.get(it, f'"{it}"') for it in columns) for known in ({}, changes)
    )
    db.execute(
        f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT ?) "
        f"INSERT INTO {table} ({names}) SELECT {values} "
        f"FROM numbers, (SELECT * FROM {table} WHERE {which} LIMIT 1)",
        [max(count, 0)],
    )
