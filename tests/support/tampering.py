"""Changing a test's own store behind its server's back."""

import apsw
from support import databases


async def run_sql(server, sql):
    if server.options.database:
        async with databases.connected(server.options.database) as connection:
            await connection.execute(sql)
    else:
        connection = apsw.Connection(str(server.options.data / "board.sqlite"))
        connection.set_busy_timeout(5000)
        connection.execute(sql)
        connection.close()


def blob(server, content):
    return f"'\\x{content.hex()}'" if server.options.database else f"x'{content.hex()}'"


def traced(digit):
    """A trace's id, and the header that puts a request in it."""
    trace = str(digit) * 32
    return trace, {"traceparent": f"00-{trace}-{'1' * 16}-01"}
