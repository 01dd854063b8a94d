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


# PostgreSQL and PgBouncer refuse to run as root.
_USER = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}


def _new_home():
    home = Path(tempfile.mkdtemp(prefix="x402-postgres-"))
    if _USER:
        shutil.chown(home, "nobody")
    return home


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _answers(url):
    with suppress(psycopg.OperationalError), psycopg.connect(url):
        return True


class Postgres:
    def __init__(self, primary=None):
        """With a `primary`, this server is a standby that follows it."""
        self._programs, self._home, self.port = _programs(), _new_home(), _free_port()
        self._names = itertools.count()
        self.password = primary.password if primary else f"pw{secrets.token_hex(8)}"
        (self._home / "password").write_text(self.password)
        if primary:
            command = [self._programs / "pg_basebackup", "--write-recovery-conf", "--checkpoint=fast"]
            command += ["--dbname", primary.url("postgres")]
        else:
            command = [self._programs / "initdb", "--username=x402", f"--pwfile={self._home}/password"]
            command += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        command += ["--no-sync", "--pgdata", self._home / "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **_USER)
        self.start()

    def url(self, name):
        return f"postgresql://x402:{self.password}@127.0.0.1:{self.port}/{name}"

    def start(self):
        command = [self._programs / "postgres", "-D", self._home / "data", "-p", str(self.port), "-h", "127.0.0.1"]
        self._process = subprocess.Popen([*command, "-k", ""], stderr=subprocess.DEVNULL, **_USER)
        wait_for(lambda: _answers(self.url("postgres")), 60)

    def execute(self, statement):
        return Database(self.url("postgres")).execute(statement)

    @contextmanager
    def pooler(self, database, mode):
        """Runs PgBouncer, and gives the URL of `database` through it."""
        program = (
            shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer") or missing("no pgbouncer is installed")
        )
        home, port = _new_home(), _free_port()
        (home / "users").write_text(f'"x402" "{self.password}"\n')
        (home / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {home}/users\npool_mode = {mode}\nserver_round_robin = 1\n"
        )
        url = database.url.replace(f":{self.port}/", f":{port}/")
        with subprocess.Popen([program, home / "pgbouncer.ini"], stderr=subprocess.DEVNULL, **_USER) as process:
            try:
                wait_for(lambda: _answers(url))
                yield url
            finally:
                process.kill()
                shutil.rmtree(home)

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
        self.execute(f"CREATE DATABASE {name} STRATEGY wal_log")
        # So that `set_clock` can stand in for the server's own function.
        database.execute(f"ALTER DATABASE {name} SET search_path = public, pg_catalog")
        yield database
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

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
