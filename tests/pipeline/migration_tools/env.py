"""Alembic's environment. Each statement commits alone and is followed by a pause, so agents see every step."""

import time

import sqlalchemy as sa
from alembic import context

target_metadata = sa.MetaData()
sa.Table(
    "users",
    target_metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text),
    sa.Column("password_hash", sa.Text),
)
engine = sa.create_engine("sqlite:///app.db", isolation_level="AUTOCOMMIT", connect_args={"timeout": 60})


@sa.event.listens_for(engine, "after_cursor_execute")
def pause(connection, cursor, statement, *rest):
    if "users" in statement and statement.split()[0] in ("CREATE", "INSERT", "DROP", "ALTER"):
        time.sleep(0.4)


connection = engine.connect()
context.configure(connection=connection, target_metadata=target_metadata)

with context.begin_transaction():
    context.run_migrations()
