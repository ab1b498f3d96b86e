"""The archive service: its speed beside `photozdb sql`, each function through it, and 32 clients for a minute."""

import http.client
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

import psutil

import photozdb
from benchmarks.timing import best, command, report, run, seconds

ROWS = 1_000_000
BANDS = "u, g, r, i, z, w1, w2"
CLIENTS, LOAD_SECONDS = 32, 60


@contextmanager
def serving(database):
    words = command("serve", "--db", database, "--port", 0, "--limit", "seconds=120")
    with psutil.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://([\d.:]+)", process.stderr.readline())[1], process
        finally:
            process.terminate()


def client(address):
    return closing(http.client.HTTPConnection(address))


def sync(query, name="votable"):
    return "/tap/sync?" + urlencode({"LANG": "ADQL", "QUERY": query, "RESPONSEFORMAT": name})


def fetch(address, path):
    with client(address) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        ending = b""
        while piece := response.read(2**20):
            ending = (ending + piece[-1000:])[-1000:]
    if response.status != 200 or b'value="ERROR"' in ending:
        raise RuntimeError(ending)


def a_million_rows(address, database):
    query = f"SELECT id, ra, dec, photoz({BANDS}) AS z_phot FROM sky"
    for name, suffix in {"votable": "vot", "csv": "csv", "fits": "fits", "parquet": "parquet"}.items():
        output = database.with_name(f"result.{suffix}")
        words = command("sql", "--db", database, "--adql", query, "-o", output, "--overwrite")
        served, written = best(lambda n=name: fetch(address, sync(query, n)), lambda w=words: run(w), repeats=2)
        detail = f"{served:.2f} s, against {written:.2f} s"
        report(f"a million rows as {name}, over photozdb sql -o", served / written, at_most=2, detail=detail)


def one_object(address):
    paths = {
        "availability": "/tap/availability",
        "given magnitudes": sync("SELECT photoz(19.5, 19.2, 19.1, 19.0, 18.9, 18.3, 17.9)"),
        "looked up by id": sync(f"SELECT photoz({BANDS}) FROM sky WHERE id = {ROWS // 2}"),
        "looked up by id, as a row": sync(f"SELECT photoz(sky) FROM sky WHERE id = {ROWS // 2}"),
    }
    rounds = [[1000 * seconds(lambda p=path: fetch(address, p)) for path in paths.values()] for _ in range(100)]
    floor, *medians = map(statistics.median, zip(*rounds, strict=True))
    for what, median in zip(list(paths)[1:], medians, strict=True):
        detail = f"median {median:.1f} ms, against {floor:.1f} ms"
        report(f"one object, {what}, more than availability", median - floor, at_most=10, unit=" ms", detail=detail)


def each_function(address):
    print(f"\n{'seconds, as Parquet':<20} {'1 row':>10} {'1,000':>10} {ROWS:>10,}")
    leading = {"photoz": "", "photoz_full": "", "photoz_prob": "1, 2, ", "photoz_draw": "0, ", "photoz_pdf": ""}
    for name, first in leading.items():
        times = []
        for rows, repeats in {1: 5, 1000: 5, ROWS: 1}.items():
            path = sync(f"SELECT {name}({first}{BANDS}) FROM sky WHERE id < {rows}", "parquet")
            times += best(lambda p=path: fetch(address, p), repeats=repeats)
        print(f"{name:<20}", *(f"{taken:10.3f}" for taken in times), flush=True)
    print()


def many_clients(address, process, expected):
    deadline = time.monotonic() + LOAD_SECONDS

    def ask(seed):
        rng, outcomes = random.Random(seed), Counter()
        with client(address) as connection:
            while time.monotonic() < deadline:
                first, count = rng.randrange(ROWS - 5000), rng.choice([1, 1, 100, 5000])
                query = f"SELECT id, photoz({BANDS}) FROM sky WHERE id BETWEEN {first} AND {first + count - 1}"
                connection.request("GET", sync(query, "csv"))
                response = connection.getresponse()
                text = response.read().decode()
                if response.status != 200:
                    outcomes["refused" if response.status == 503 and "busy" in text else "failed"] += 1
                    continue
                rows = [line.split(",") for line in text.split()[1:]]
                is_right = [int(row[0]) for row in rows] == list(range(first, first + count)) and all(
                    abs(float(z_phot or -1) - expected[int(place)]) < 1e-4 for place, z_phot in rows
                )
                outcomes["right" if is_right else "wrong"] += 1
        return outcomes

    with ThreadPoolExecutor(CLIENTS) as threads:
        counts, megabytes = threads.map(ask, range(CLIENTS)), []
        while time.monotonic() < deadline:
            time.sleep(1)
            megabytes.append(process.memory_info().rss / 1e6)
        total = sum(counts, Counter())
    what = f"{CLIENTS} clients for {LOAD_SECONDS} s"
    detail = f"{total['right']:,} right, {total['refused']:,} refused as busy"
    report(f"{what}: wrong or failed", total["wrong"] + total["failed"], at_most=0, unit="", detail=detail)
    quarter = len(megabytes) // 4
    early, late = max(megabytes[quarter : 2 * quarter]), max(megabytes[-quarter:])
    detail = f"{late:.0f} MB, against {early:.0f} MB"
    report(f"{what}: memory, last quarter over second", late / early, at_most=1.1, detail=detail)


def main():
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "sky.duckdb")
        with photozdb.connect(database) as con:
            photozdb.load(con, photozdb.simulate(ROWS), name="sky")
            expected = [z for (z,) in con.sql(f"SELECT coalesce(photoz({BANDS}), -1) FROM sky ORDER BY id").fetchall()]
        with serving(database) as (address, process):
            one_object(address)
            # Before the large results, whose freed memory would hide any growth.
            many_clients(address, process, expected)
            a_million_rows(address, database)
            each_function(address)
            print(f"The service ends at {process.memory_info().rss / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
