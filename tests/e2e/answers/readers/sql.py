"""sql.py SQL...: runs statements in DuckDB, and prints their rows and the time they took as JSON."""

import json
import sys
import time

import duckdb

connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.execute("SET enable_progress_bar = false")
start = time.perf_counter()
results = [connection.execute(statement).fetchall() for statement in sys.argv[1:]]
json.dump({"ms": (time.perf_counter() - start) * 1000, "results": results}, sys.stdout)
