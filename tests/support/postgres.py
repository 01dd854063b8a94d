"""A real PostgreSQL server on a free loopback port, which tests can also crash, stop and start again."""

import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from psycopg.rows import dict_row

from tests.support.needs import ROOT, missing
from tests.support.stage import wait_for


def _programs():
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    initdb = next(iter([*ROOT.glob(".tools/postgres/bin/initdb"), *on_path, *debians]), None)
    return initdb.parent if initdb else missing("PostgreSQL is not installed; make test-postgres installs it")


class Postgres:
    def __init__(self):
        self._programs = _programs()
        self._home = Path(tempfile.mkdtemp(prefix="x402-postgres-"))
        self._names = itertools.count()
        self.password = f"pw{secrets.token_hex(8)}"
        (self._home / "password").write_text(self.password)
        # PostgreSQL refuses to run as root.
        self._user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(self._home, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        options = ["--username=x402", f"--pwfile={self._home}/password", "--auth=scram-sha-256", "--encoding=UTF8"]
        initdb = [self._programs / "initdb", self._home / "data", "--no-sync", "--locale=C", *options]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._user)
        self.start()

    def url(self, name):
        return f"postgresql://x402:{self.password}@127.0.0.1:{self.port}/{name}"

    def start(self):
        command = [self._programs / "postgres", "-D", self._home / "data", "-p", str(self.port), "-h", "127.0.0.1"]
        self._process = subprocess.Popen([*command, "-k", ""], stderr=subprocess.DEVNULL, **self._user)
        wait_for(self._is_ready, 60)

    def _is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True

    def signal(self, number):
        """To the server and every backend: SIGSTOP is a hung machine."""
        server = psutil.Process(self._process.pid)
        server.send_signal(signal.SIGSTOP)
        processes = [*server.children(), server]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return processes

    def crash(self):
        """Whatever the server had not written to its log is lost."""
        processes = self.signal(signal.SIGKILL)
        self._process.wait()

        def has_ended(process):
            with suppress(psutil.NoSuchProcess):
                return process.status() == psutil.STATUS_ZOMBIE
            return True

        wait_for(lambda: all(map(has_ended, processes)))

    @contextmanager
    def database(self):
        database = Database(self.url(name := f"test{next(self._names)}"))
        Database(self.url("postgres")).execute(f"CREATE DATABASE {name} STRATEGY wal_log")
        # So that `set_clock` can stand in for the server's own function.
        database.execute(f"ALTER DATABASE {name} SET search_path = public, pg_catalog")
        yield database
        Database(self.url("postgres")).execute(f"DROP DATABASE {name} WITH (FORCE)")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(60)
        shutil.rmtree(self._home)


class Database:
    def __init__(self, url):
        self.url = url

    def execute(self, statement, values=None):
        with psycopg.connect(self.url, autocommit=True, row_factory=dict_row) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def rows(self, table):
        return self.execute(f"SELECT * FROM {table} ORDER BY 1")

    def set_clock(self, offset):
        self.execute(
            "CREATE OR REPLACE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql"
            f" AS $$ SELECT pg_catalog.clock_timestamp() + interval '{offset} seconds' $$"
        )
