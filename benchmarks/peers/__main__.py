"""mnemolog beside mem0, Hindsight and LangGraph's store, on LoCoMo, one after another on this machine.

    python -m benchmarks.peers DATA [--plot FILE.svg]

mnemolog gets a new local stack, which is stopped before the peers run.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.peers.environments import PEERS, ROOT, postgres, python_of, run
from benchmarks.peers.plot import plot
from tests.integration.harness import Stack

ROWS = {
    "recallable": ("Bulk ingest until recallable, turns/s", ",.0f"),
    "embedded": ("Bulk ingest until the vectors are stored, turns/s", ",.0f"),
    "write_ms": ("One waited write, p50, ms", ".1f"),
    "emit_ms": ("`emit()` on the agent's thread, p50, ms", ".3f"),
    "recall_ms": ("Recall, p50, ms", ".1f"),
    "recall": ("Recall@10", ".1f"),
}


def measured(python, name, data, url="-", env=None):
    print(f"Measuring {name}", file=sys.stderr)
    with tempfile.NamedTemporaryFile("r") as out:
        run(python, "-m", "benchmarks.peers.measure", name, data, url, out.name, cwd=ROOT, env=env)
        return json.load(out)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--only", nargs="+", choices=["mnemolog", "embedder", *PEERS])
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), f"mnemolog-peers-{os.getuid()}")
    )
    parser.add_argument("--plot", type=Path)
    options, figures = parser.parse_args(), {}
    wanted = options.only or ["mnemolog", "embedder", *PEERS]
    pythons = {peer: python_of(options.folder, peer) for peer in PEERS if peer in wanted}
    if "mnemolog" in wanted:
        with tempfile.TemporaryDirectory() as home:
            stack = Stack(Path(home, "home"))
            try:
                stack.start()
                figures["mnemolog"] = measured(sys.executable, "mnemolog", options.data, env=stack.env)
            finally:
                stack.stop()
    with postgres(options.folder) as database:
        figures |= {
            peer: measured(python, peer, options.data, database(peer)) for peer, python in pythons.items()
        }
    print("| | " + " | ".join(figures) + " |\n|---|" + "---|" * len(figures))
    for name, (label, form) in ROWS.items():
        print(
            f"| {label} | "
            + " | ".join(format(f[name], form) if name in f else "" for f in figures.values())
            + " |"
        )
    if "embedder" in wanted:
        rate = measured(sys.executable, "embedder", options.data)["embedded"]
        print(f"\nThe bare embedder: {rate:.0f} turns/s")
    if options.plot:
        options.plot.write_text(
            plot({name: (each["recall_ms"], each["recall"]) for name, each in figures.items()})
        )


main()
