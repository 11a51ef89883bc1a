"""What `perfkit race` prints."""

from dataclasses import asdict
from statistics import geometric_mean

from perfkit._cli.output import print_json, print_table
from perfkit._machine.facts import this_machine
from perfkit._race.libraries import versions
from perfkit._race.standings import Family, Row, families
from perfkit._results.wording.units import format_time


def print_standings(rows: list[Row], as_json: bool) -> None:
    found = families(rows)
    means = {family.name: family.mean for family in found}
    overall, peers = geometric_mean(means.values()), versions()
    if as_json:
        print_json({
            "machine": asdict(this_machine()),
            "peers": peers,
            "rows": list(map(asdict, rows)),
            "families": list(map(asdict, found)),
            "means": {**means, "overall": overall},
        })  # fmt: skip
        return
    installed = (f"{name} {version}" for name, version in peers.items() if version)
    print(f"{this_machine().cpu}; peers: {', '.join(installed)}")
    if absent := [name for name, version in peers.items() if not version]:
        print(f"Not installed: {', '.join(absent)}. The extra `peers` brings them.")
    reasons = [reason for row in rows for reason in row.left_out.items()]
    for name, why in dict.fromkeys(reasons):
        print(f"{name} was left out of {reasons.count((name, why))} of the rows: {why}")
    for table in (_rows(rows), _families(found, overall)):
        print()
        print_table(table)


def _rows(rows: list[Row]) -> list[list[str]]:
    lines = [["case", "threads", "perfkit", "peer", "ratio (range)", "of limit", "of roof"]]
    lines += [
        [
            row.name,
            str(row.threads),
            format_time(row.seconds),
            f"{row.peer} {format_time(row.peer_seconds[row.peer])}",
            f"{row.ratio:.2f} ({row.low:.2f}-{row.high:.2f})",
            f"{row.share_of_limit:.0%}" if row.share_of_limit else "",
            f"{row.share_of_roof:.0%} {row.roof}",
        ]
        for row in rows
    ]
    return lines


def _families(found: list[Family], overall: float) -> list[list[str]]:
    return [
        ["rows", "geometric mean", "worst row"],
        *([f"{f.name} ({f.rows})", f"{f.mean:.2f}", f"{f.worst:.2f} {f.worst_row}"] for f in found),
        ["all, with families weighted equally", f"{overall:.2f}", ""],
    ]
