"""Secrets, on SQLite. Only the file's permissions protect them."""

from fireclear.backends.sqlite.database import Database
from fireclear.errors import SecretMissing


class SqliteSecrets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> str:
        if not (rows := self._database.read("SELECT value FROM secrets WHERE name = ?", [name])):
            raise SecretMissing(name)
        return str(rows[0][0])

    def put(self, name: str, value: str) -> None:
        self._database.write(
            lambda db: db.execute("REPLACE INTO secrets VALUES (?, ?)", [name, value])
        )

    def delete(self, name: str) -> None:
        self._database.write(lambda db: db.execute("DELETE FROM secrets WHERE name = ?", [name]))
