"""An application that knows nothing of capture. Each line in is [path, sql]; each line out is its result."""

import ctypes
import json
import sys

if len(sys.argv) > 1:
    # The global library's symbols win. The system's supplies those that Python links to and the old one lacks.
    ctypes.CDLL("libsqlite3.so.0")
    old = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)

import sqlite3

if len(sys.argv) > 1:
    assert old.sqlite3_libversion_number() < 3_040_000, "SCHEMA_OLD_SQLITE is not older than 3.40"
    old.sqlite3_libversion.restype = ctypes.c_char_p
    assert old.sqlite3_libversion().decode() == sqlite3.sqlite_version, "the old SQLite was not loaded"


def connect(path):
    connection = sqlite3.connect(path, isolation_level=None, timeout=60, cached_statements=0)
    connection.text_factory = lambda text: text.decode(errors="replace")
    connection.execute("PRAGMA synchronous = OFF")
    connection.create_collation("backwards", lambda a, b: (a.lower() < b.lower()) - (a.lower() > b.lower()))
    connection.create_function("shout", 1, lambda text: str(text).upper(), deterministic=True)
    return connection


def run(connection, script):
    rows, statement = [], ""
    for part in script.split(";"):
        statement += part + ";"
        if sqlite3.complete_statement(statement):
            if statement.strip("; \n"):
                rows = connection.execute(statement).fetchall()
            statement = ""
    assert not statement, "unfinished statement: " + statement
    return "\n".join("|".join(map(str, row)) for row in rows)


connections = {}
for line in sys.stdin.buffer:
    path, script = json.loads(line)
    try:
        if path not in connections:
            connections[path] = connect(path)
        result = {"Ok": run(connections[path], script) if script is not None else connections.pop(path).close() or ""}
    except sqlite3.Error as error:
        result = {"Err": str(error)}
    print(json.dumps(result), flush=True)
