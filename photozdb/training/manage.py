"""`models`: list, show, use, export, import and drop."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from photozdb import files
from photozdb.catalog import record
from photozdb.console import notice
from photozdb.database import registry, schema
from photozdb.database.schema import Connection
from photozdb.database.session import load, session
from photozdb.errors import PhotozError
from photozdb.methods.settings import in_words, show
from photozdb.model.built_in import BUILT_IN
from photozdb.photometry.bands import FILTER_SETS

if TYPE_CHECKING:
    import pandas as pd


def models(con: Connection, action: str = "list", *arguments: Any, **options: Any) -> Any:
    """Do what the command does. `list` and `show` give a table, and `import` gives the new 'name@version'.

    models(con)
    models(con, "show", "mine")
    models(con, "use", "mine@2"), or "built-in" for no default
    models(con, "export", "mine", "mine.safetensors", overwrite=False)
    models(con, "import", "mine.safetensors", name=None, use=False)
    models(con, "drop", "mine", force=False)
    """
    actions = {"list": _list, "show": _show, "use": _use, "export": _export, "import": _import, "drop": _drop}
    if action not in actions:
        raise PhotozError(f"models has no action {action!r}. Choose one of: {', '.join(actions)}.")
    return actions[action](con, *arguments, **options)  # type: ignore[operator]


def _list(con: Connection) -> "pd.DataFrame":
    import pandas as pd

    current = session(con)
    # With no default set, each of these answers for its own bands.
    defaults = [current.default] if current.default else [model.name for model in BUILT_IN if model.is_default]
    return pd.DataFrame(
        {
            "name": entry.name,
            "version": entry.version,
            "default": entry in map(current.entry, defaults),
            "method": entry.info["method"],
            "filters": entry.info["filters"],
            "bands": ",".join(entry.signature.bands),
            "kinds": ",".join(entry.signature.kinds),
            "rows": entry.info["source"].get("rows"),
            "delta_0_1": entry.info["scores"].get("delta_0_1"),
            "nmad": entry.info["scores"].get("nmad"),
            "megabytes": round(entry.bytes / 1e6, 1),
            "hash": entry.hash[:12],
        }
        for entry in current.entries
    )


def _show(con: Connection, name: str | None = None) -> "pd.DataFrame":
    import pandas as pd

    entry = session(con).choose(name, FILTER_SETS["sdss"], "SDSS")
    info, signature = entry.info, entry.signature
    facts = {"name": entry.name, "version": entry.version, "hash": entry.hash, "bytes": entry.bytes}
    facts |= {"created": entry.created and f"{entry.created:%Y-%m-%d %H:%M:%S} UTC"}
    facts |= {key: info[key] for key in ("method", "filters", "seed")}
    facts |= {"bands": signature.bands, "optional": signature.optional, "takes errors": signature.takes_errors}
    facts |= {"features": signature.features or None, "kinds": signature.kinds or None}
    for label, settings in zip(("parameters", "parameters without optional bands"), info["parameters"], strict=False):
        facts[label] = in_words(settings)
    facts |= {f"training {key}": fact for key, fact in info["source"].items()}
    facts |= {f"held-out {key}": fact for key, fact in info["scores"].items()}
    return pd.DataFrame(
        [(key, show(fact)) for key, fact in facts.items() if fact is not None], columns=["key", "value"]
    )


def _use(con: Connection, name: str) -> None:
    current = session(con)
    entry = None if name == registry.NO_DEFAULT else current.entry(name)
    if entry in current.files:
        raise PhotozError(f"model {name!r} is an attached file. Import it before making it the default.")
    with schema.writing(con):
        # A built-in model's version changes with photozdb's.
        registry.set_default(con, (entry.reference if entry.database else entry.name) if entry else None)
    notice(f"The default is now {_default(con)}.")


def _default(con: Connection) -> str:
    return session(con).default or "the built-in model for the bands that are passed"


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
    current = session(con)
    if schema.in_transaction(con):
        # A UDF fetches models through a cursor, which cannot see this one yet.
        current.model(current.entry(reference), con)
    notice(f"Stored model {reference}" + (" as the default." if use else f". The default is still {_default(con)}."))
    return reference


def _drop(con: Connection, name: str, *, force: bool = False) -> None:
    current = session(con)
    doomed = [entry for entry in registry.matching(current.entries, name) if entry.database]
    if not doomed:
        raise PhotozError(f"model {name!r} is not stored in the database, so it cannot be dropped.")
    lost = {entry.hash for entry in doomed} - {entry.hash for entry in current.entries if entry not in doomed}
    citing = [catalog.name for catalog in record.every(con) if lost & set(catalog.authors.values())]
    if citing and not force:
        raise PhotozError(
            f"model {name!r} wrote estimates in catalog {', '.join(citing)}, which could no longer be checked or "
            "made again. Annotate with another model first, or insist with --force."
        )
    was_default = current.default is not None and current.entry(current.default) in doomed
    with schema.writing(con):
        for entry in doomed:
            registry.remove(con, entry)
        if was_default:
            registry.set_default(con, None)
    session(con)
    notice(f"Dropped {', '.join(entry.reference for entry in doomed)}.")
    if was_default:
        notice(f"The default is now {_default(con)}.")
