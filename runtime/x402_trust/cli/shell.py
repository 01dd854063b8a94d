"""What the commands take from the user's shell: settings to pass on, and wallet keys to keep out of sight."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import get_args

from x402_trust.base import key_file, parsers, solana, variables
from x402_trust.base.text import keys_in
from x402_trust.base.variables import VARIABLES
from x402_trust.errors import SettingsError
from x402_trust.settings import Settings


def portable_variables(environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables that give another process the same settings and the same ledger.

    Secrets are left out. The second value lists the names of those variables.
    """
    given, _ = variables.read(environ, overridden=())
    portable, secrets = {}, []
    for setting in fields(Settings):
        if (text := given.get(setting.name)) is None:
            continue
        if not setting.repr or parsers.is_a_key(text):
            secrets.append(VARIABLES[setting.name])
            continue
        if Path in get_args(setting.type) and "://" not in text:
            # A path that cannot be expanded stays as it is, and is reported below or when it is read.
            with suppress(ValueError):
                text = str(parsers.path(text).absolute())
        portable[VARIABLES[setting.name]] = text
    settings = Settings.from_env(portable)
    if settings.problems:
        raise SettingsError("invalid_settings", " ".join(settings.problems), "Correct or unset it.")
    # Always name the state directory. Its default depends on variables such as XDG_STATE_HOME, which an MCP host may
    # not pass on to the server.
    return portable | {VARIABLES["state_dir"]: str(settings._state_path)}, secrets


def known_wallet_keys(environ: Mapping[str, str]) -> set[str]:
    """Return the user's wallet keys, even unusable ones, so that callers can avoid leaking them.

    They are in lower case and without spaces. A Solana key is given in each of the ways in which it is written.
    """
    named = environ.get(VARIABLES["private_key_file"], "").strip()
    texts = [environ.get(VARIABLES["private_key"], "")]
    for place in (named, key_file.default_path() or "", key_file.bundle_path() or ""):
        with suppress(ValueError):
            texts.append(key_file.text(parsers.path(place)))
    texts.append(named := environ.get(VARIABLES["solana_key_file"], "").strip())
    for place in (named, key_file.default_path(key_file.SOLANA_FILE_NAME) or ""):
        with suppress(ValueError):
            if key := key_file.solana_key_in(key_file.text(parsers.path(place))):
                texts += [",".join(map(str, key)), solana.base58(key), key[:32].hex()]
    return {"".join(key.split()).lower() for key in keys_in(" ".join(texts))}
