"""mnemolog beside mem0, Hindsight and LangGraph's store, one after another on this machine.

    python -m benchmarks.peers DATA [--speed] [--sets NAME ...] [--only NAME ...] [--plot FILE.svg]

Speed is measured on LoCoMo, and recall on each set. mnemolog gets a new local stack, which is stopped
before the peers run. `--speed` measures speed alone, in a few minutes.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks.peers.environments import PEERS, ROOT, postgres, python_of, run
from benchmarks.peers.measure import SETS, SLOW, sample_of
from benchmarks.peers.plot import plot
from tests.integration.harness import temporary_stack

ROWS = {
    "recallable": ("Bulk ingest until recallable, turns/s", ",.0f"),
    "embedded": ("Bulk ingest until the vectors are stored, turns/s", ",.0f"),
    "write_ms": ("One waited write, p50, ms", ".1f"),
    "emit_ms": ("`emit()` on the agent's thread, p50, ms", ".3f"),
    "recall_ms": ("Recall, p50, ms", ".1f"),
}


def measured(python, name, set_name, options, url="-", env=None):
    print(f"Measuring {name} on {set_name}", file=sys.stderr)
    with tempfile.NamedTemporaryFile("r") as out:
        arguments = name, set_name, options.data, url, "speed" if options.speed else "all", out.name
        run(python, "-m", "benchmarks.peers.measure", *arguments, cwd=ROOT, env=env)
        return json.load(out)


def print_table(figures, sets, data, speed_alone):
    """`figures` is by system, then by set. A slow system is compared with the others on its sample alone."""

    def row(label, cells):
        print(f"| {label} | {' | '.join(cells)} |")

    row("", figures)
    row("---", ["---"] * len(figures))
    for set_name in () if speed_alone else sets:
        shares, sample = (
            {name: each[set_name]["shares"] for name, each in figures.items()},
            sample_of(SETS[set_name](data)),
        )
        row(
            f"{set_name}, recall@10",
            ("" if name in SLOW else f"{100 * fmean(own):.1f}" for name, own in shares.items()),
        )
        sampled = (own if name in SLOW else [own[place] for place in sample] for name, own in shares.items())
        row(f"{set_name}, {len(sample)} questions", (f"{100 * fmean(own):.1f}" for own in sampled))
    for name, (label, form) in ROWS.items() if "LoCoMo" in sets else ():
        row(
            label,
            (
                format(each["LoCoMo"][name], form) if name in each["LoCoMo"] else ""
                for each in figures.values()
            ),
        )


def print_ratios(figures, embedder_rate):
    """Ratios within one run vary less than the figures do."""
    if (ours := figures.pop("mnemolog", None)) is None:
        return
    for name, (label, _) in ROWS.items():
        if theirs := [each[name] for each in figures.values() if name in each]:
            fastest = min(theirs) if name.endswith("_ms") else max(theirs)
            print(f"{label}, against the fastest peer: {ours[name] / fastest:.2f}")
    if embedder_rate:
        print(
            f"Until the vectors are stored, against the bare embedder: {ours['embedded'] / embedder_rate:.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--only", nargs="+", choices=["mnemolog", "embedder", *PEERS])
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), f"mnemolog-peers-{os.getuid()}")
    )
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--plot", type=Path)
    either.add_argument("--speed", action="store_true", help="on LoCoMo, with fewer questions and writes")
    options, figures = parser.parse_args(), {}
    wanted = options.only or ["mnemolog", "embedder", *PEERS]
    if options.speed:
        options.sets, wanted = ["LoCoMo"], [name for name in wanted if name not in SLOW]
    pythons = {peer: python_of(options.folder, peer) for peer in PEERS if peer in wanted}
    if "mnemolog" in wanted:
        with temporary_stack() as stack:
            figures["mnemolog"] = {
                name: measured(sys.executable, "mnemolog", name, options, env=stack.env)
                for name in options.sets
            }
    with postgres(options.folder) as database:
        for peer, python in pythons.items():
            url = database(peer)
            figures[peer] = {name: measured(python, peer, name, options, url) for name in options.sets}
    print_table(figures, options.sets, options.data, options.speed)
    rate = None
    if "embedder" in wanted:
        rate = measured(sys.executable, "embedder", "LoCoMo", options)["embedded"]
        print(f"\nThe bare embedder: {rate:.0f} turns/s")
    if "LoCoMo" in options.sets:
        print_ratios({name: each["LoCoMo"] for name, each in figures.items() if name not in SLOW}, rate)
    if options.plot:
        locomo = {name: each["LoCoMo"] for name, each in figures.items() if name not in SLOW}
        points = {name: (each["recall_ms"], 100 * fmean(each["shares"])) for name, each in locomo.items()}
        options.plot.write_text(plot(points))


main()
