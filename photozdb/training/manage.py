"""`models`: list, show, use, export, import and drop."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from photozdb import files
from photozdb.console import notice
from photozdb.database import registry, schema
from photozdb.database.schema import Connection
from photozdb.database.session import load, session
from photozdb.errors import PhotozError
from photozdb.methods.settings import in_words, show

if TYPE_CHECKING:
    import pandas as pd


def models(con: Connection, action: str = "list", *arguments: Any, **options: Any) -> Any:
    """Do what the command does. `list` and `show` give a table, and `import` gives the new 'name@version'.

    models(con)
    models(con, "show", "mine")
    models(con, "use", "mine@2")
    models(con, "export", "mine", "mine.safetensors", overwrite=False)
    models(con, "import", "mine.safetensors", name=None, use=False)
    models(con, "drop", "mine")
    """
    actions = {"list": _list, "show": _show, "use": _use, "export": _export, "import": _import, "drop": _drop}
    if action not in actions:
        raise PhotozError(f"models has no action {action!r}. Choose one of: {', '.join(actions)}.")
    return actions[action](con, *arguments, **options)  # type: ignore[operator]


def _list(con: Connection) -> "pd.DataFrame":
    import pandas as pd

    own = session(con)
    return pd.DataFrame(
        {
            "name": entry.name,
            "version": entry.version,
            "default": entry is own.entry(None),
            "method": entry.info["method"],
            "filters": entry.info["filters"],
            "bands": ",".join(entry.info["bands"]),
            "rows": entry.info["source"].get("rows"),
            "delta_0_1": entry.info["scores"].get("delta_0_1"),
            "megabytes": round(entry.bytes / 1e6, 1),
            "hash": entry.hash[:12],
        }
        for entry in own.entries
    )


def _show(con: Connection, name: str | None = None) -> "pd.DataFrame":
    import pandas as pd

    entry = session(con).entry(name)
    info = entry.info
    facts = {"name": entry.name, "version": entry.version, "hash": entry.hash, "bytes": entry.bytes}
    facts |= {"created": entry.created and f"{entry.created:%Y-%m-%d %H:%M:%S} UTC"}
    facts |= {key: info[key] for key in ("method", "filters", "bands", "optional", "seed")}
    for label, settings in zip(("parameters", "parameters without optional bands"), info["parameters"], strict=False):
        facts[label] = in_words(settings)
    facts |= {f"training {key}": fact for key, fact in info["source"].items()}
    facts |= {f"held-out {key}": fact for key, fact in info["scores"].items()}
    return pd.DataFrame(
        [(key, show(fact)) for key, fact in facts.items() if fact is not None], columns=["key", "value"]
    )


def _use(con: Connection, name: str) -> None:
    own = session(con)
    entry = own.entry(name)
    if entry in own.files:
        raise PhotozError(f"model {name!r} is an attached file. Import it before making it the default.")
    with schema.writing(con):
        registry.set_default(con, entry.name if entry.name == registry.BUILT_IN else entry.reference)
    session(con)
    notice(f"The default model is now {entry.reference}.")


def _export(con: Connection, name: str, path: files.PathLike, *, overwrite: bool = False) -> None:
    entry = session(con).entry(name)
    with files.atomic(path, overwrite=overwrite) as partial:
        partial.write_bytes(entry.read(con))
    notice(f"Wrote model {entry.reference} to {path}.")


def _import(con: Connection, path: files.PathLike, *, name: str | None = None, use: bool = False) -> str:
    entry = registry.from_file(Path(path).expanduser(), name)
    load(entry, origin=str(path))
    return store(con, entry.name, entry.content, use=use)


def store(con: Connection, name: str, content: bytes, *, use: bool) -> str:
    with schema.writing(con):
        reference = registry.add(con, name, content)
        if use:
            registry.set_default(con, reference)
    own = session(con)
    if schema.in_transaction(con):
        # A UDF fetches models through a cursor, which cannot see this one yet.
        own.model(own.entry(reference), con)
    notice(f"Stored model {reference}" + (" as the default." if use else f". The default is still {own.default}."))
    return reference


def _drop(con: Connection, name: str) -> None:
    own = session(con)
    doomed = registry.matching(own.entries, name)
    if any(entry.database is None for entry in doomed):
        raise PhotozError(f"model {name!r} is not stored in the database, so it cannot be dropped.")
    was_default = own.entry(None) in doomed
    with schema.writing(con):
        for entry in doomed:
            registry.remove(con, entry)
        if was_default:
            registry.set_default(con, registry.BUILT_IN)
    session(con)
    notice(f"Dropped {', '.join(entry.reference for entry in doomed)}.")
    if was_default:
        notice(f"The default model is now {registry.BUILT_IN}.")
