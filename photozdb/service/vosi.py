"""What the service says of itself in XML: its availability, capabilities and tables."""

from collections.abc import Mapping
from typing import Any

from photozdb.adql.functions import ESTIMATORS
from photozdb.service import results
from photozdb.service.holdings import Table
from photozdb.service.limits import MEGABYTE, Limits
from photozdb.service.markup import XSI, Markup, tag, tags

_XML = "http://www.ivoa.net/xml"
_REGISTRY = "ivo://ivoa.net/std/TAPRegExt"
_TYPES = XSI | {"xmlns:vs": f"{_XML}/VODataService/v1.1"}
_FEATURES = {
    "adqlgeo": "POINT CIRCLE CONTAINS INTERSECTS DISTANCE COORD1 COORD2",
    "adql-string": "LOWER UPPER ILIKE",
    "adql-sets": "UNION EXCEPT INTERSECT",
    "adql-common-table": "WITH",
    "adql-type": "CAST",
    "adql-offset": "OFFSET",
}
_OTHER_FUNCTIONS = {
    "photoz_grid() -> REAL[]": "The redshifts at which photoz_pdf is sampled",
    "photoz_grid(model VARCHAR) -> REAL[]": "The redshifts at which this model's photoz_pdf is sampled",
    "ab(band VARCHAR, magnitude DOUBLE) -> DOUBLE": "A published magnitude as an AB magnitude",
    "ab(band VARCHAR, magnitude DOUBLE, ebv DOUBLE) -> DOUBLE": "The same, with extinction removed",
    "ab(band VARCHAR, magnitude DOUBLE, ebv DOUBLE, filters VARCHAR) -> DOUBLE": "The same, for other filters",
    "nanomaggies(flux DOUBLE) -> DOUBLE": "A flux as an AB magnitude",
    "nanomaggies(flux DOUBLE, transmission DOUBLE) -> DOUBLE": "The same, with extinction removed",
    "median(x DOUBLE) -> DOUBLE": "Aggregate: the median",
    "stddev(x DOUBLE) -> DOUBLE": "Aggregate: the sample standard deviation",
}


def availability() -> Markup:
    return tag("availability", tag("available", "true"), xmlns=f"{_XML}/VOSIAvailability/v1.0")


def _functions(models: list[dict[str, Any]]) -> dict[str, str]:
    """Each form and its meaning. Clients check a call's number of arguments, so each number has a form."""
    forms: dict[tuple[str, int], tuple[str, str]] = {}
    for model in models:
        band_lists = [model["bands"], [band for band in model["bands"] if band not in model["optional"]]]
        for name, estimator in ESTIMATORS.items():
            for first in [[], ["model VARCHAR"]] if model["default"] else [["model VARCHAR"]]:
                for bands in band_lists:
                    arguments = [*first, *(f"{argument} DOUBLE" for argument in (*estimator.leading, *bands))]
                    form = f"{name}({', '.join(arguments)}) -> {estimator.returns}"
                    meaning = f"{estimator.meaning}. Magnitudes are AB, with extinction removed."
                    forms.setdefault((name, len(arguments)), (form, meaning))
    return dict(forms.values()) | _OTHER_FUNCTIONS


def _language(models: list[dict[str, Any]]) -> Markup:
    ours = [tag("feature", tag("form", form), tag("description", text)) for form, text in _functions(models).items()]
    groups = {"udf": ours} | {
        kind: [tag("feature", tag("form", form)) for form in forms.split()] for kind, forms in _FEATURES.items()
    }
    return tag(
        "language",
        tag("name", "ADQL"),
        *(tag("version", v, attributes={"ivo-id": f"ivo://ivoa.net/std/ADQL#v{v}"}) for v in ("2.0", "2.1")),
        *(tag("languageFeatures", *group, type=f"{_REGISTRY}#features-{kind}") for kind, group in groups.items()),
    )


def _interface(url: str, use: str = "full", kind: str = "vs:ParamHTTP", **more: str) -> Markup:
    return tag("interface", tag("accessURL", url, use=use), attributes={"xsi:type": kind, **more})


def capabilities(url: str, models: list[dict[str, Any]], limits: Limits) -> Markup:
    def limit(name: str, most: int, **unit: str) -> Markup:
        return tag(name, *(tag(kind, most, attributes=unit) for kind in ("default", "hard")))

    tap = tag(
        "capability",
        _interface(url, "base", role="std", version="1.1"),
        _language(models),
        *(tag("outputFormat", tag("mime", f.media_types[0]), tag("alias", f.alias)) for f in results.FORMATS),
        tag("uploadMethod", attributes={"ivo-id": f"{_REGISTRY}#upload-inline"}),
        limit("retentionPeriod", limits.keep_seconds),
        limit("executionDuration", limits.job_seconds),
        limit("outputLimit", limits.rows, unit="row"),
        limit("uploadLimit", limits.upload_mb * MEGABYTE, unit="byte"),
        attributes={"standardID": "ivo://ivoa.net/std/TAP", "xsi:type": "tr:TableAccess"},
    )
    others = {
        "VOSI#capabilities": _interface(f"{url}/capabilities"),
        "VOSI#availability": _interface(f"{url}/availability"),
        "VOSI#tables-1.1": _interface(f"{url}/tables"),
        "DALI#examples": _interface(f"{url}/examples", kind="vr:WebBrowser"),
    }
    spaces = {"vosi": "VOSICapabilities", "tr": "TAPRegExt", "vr": "VOResource"}
    return tag(
        "vosi:capabilities",
        tap,
        *(tag("capability", interface, standardID=f"ivo://ivoa.net/std/{name}") for name, interface in others.items()),
        attributes=_TYPES | {f"xmlns:{prefix}": f"{_XML}/{space}/v1.0" for prefix, space in spaces.items()},
    )


class TableSet:
    """The same facts as TAP_SCHEMA's, from its rows."""

    _ROOT = _TYPES | {"xmlns:vosi": f"{_XML}/VOSITables/v1.0"}

    def __init__(self, tap_schema: Mapping[str, Table]) -> None:
        self._rows = {name: table.content.to_pylist() for name, table in tap_schema.items() if table.content}

    def where(self, table: str, **equal: str) -> list[dict[str, Any]]:
        return [row for row in self._rows[table] if all(row[key] == value for key, value in equal.items())]

    def whole(self, *, detailed: bool) -> Markup:
        schemas = [
            tag(
                "schema",
                tag("name", schema["schema_name"]),
                *tags(schema, "description"),
                *(self._table(row, detailed) for row in self.where("tables", schema_name=schema["schema_name"])),
            )
            for schema in self.where("schemas")
        ]
        return tag("vosi:tableset", *schemas, attributes=self._ROOT)

    def one(self, name: str) -> Markup | None:
        return next((self._table(row, True, "vosi:table") for row in self.where("tables", table_name=name)), None)

    def _table(self, row: dict[str, Any], detailed: bool, element: str = "table") -> Markup:
        name = row["table_name"]
        columns, keys = self.where("columns", table_name=name), self.where("keys", from_table=name)
        return tag(
            element,
            tag("name", name),
            *tags(row, "description"),
            *([*map(_column, columns), *map(self._key, keys)] if detailed else []),
            attributes={"type": row["table_type"]} | (self._ROOT if ":" in element else {}),
        )

    def _key(self, key: dict[str, Any]) -> Markup:
        pairs = [
            tag("fkColumn", tag("fromColumn", pair["from_column"]), tag("targetColumn", pair["target_column"]))
            for pair in self.where("key_columns", key_id=key["key_id"])
        ]
        return tag("foreignKey", tag("targetTable", key["target_table"]), *pairs)


def _column(row: dict[str, Any]) -> Markup:
    size = {"arraysize": row["arraysize"]} if row["arraysize"] else {}
    return tag(
        "column",
        tag("name", row["column_name"]),
        *tags(row, "description", "unit", "ucd"),
        tag("dataType", row["datatype"], attributes={"xsi:type": "vs:VOTableType", **size}),
        tag("flag", "principal") if row["principal"] else None,
        std=str(bool(row["std"])).lower(),
    )
