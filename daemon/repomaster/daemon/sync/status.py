"""What is known of the machines that share the history."""

import os
import sys
from typing import Any

from repomaster.daemon.sync.ledger import APPLIED, MACHINES, SENT_MARKS, Ledger, Machine
from repomaster.daemon.sync.place import Listing
from repomaster.shared.marks import ERASURES, RETIRED, Marks


def other_machines(ledger: Ledger, marks: Marks, listing: Listing) -> dict[str, Machine]:
    known = {name.machine: Machine() for name in listing}
    known |= {id: Machine(*each) for id, each in ledger.facts(MACHINES).items()}
    return {
        id: each for id, each in known.items() if id != ledger.machine and id not in marks.in_force(RETIRED)
    }


def is_uploaded(ledger: Ledger, listing: Listing) -> bool:
    return ledger.own_files().keys() <= listing.keys()


def describe_machines(ledger: Ledger, marks: Marks, listing: Listing) -> list[dict[str, Any]]:
    """This one first. One has erased once it says so, and the files that it replaced are gone from the place."""
    erasures = {mark.id for mark in marks.all() if mark.kind in ERASURES}
    done = list(ledger.facts(SENT_MARKS)) if is_uploaded(ledger, listing) else []
    this = Machine(os.uname().nodename, sys.maxsize, list(map(str, ledger.own_files())), done)
    rows = []
    for id, machine in {ledger.machine: this, **other_machines(ledger, marks, listing)}.items():
        present = [name for name in listing if name.machine == id]
        replaced = any(name.number < machine.number and str(name) not in machine.files for name in present)
        waiting = (
            () if machine is this else {*machine.files, *map(str, present)} - ledger.facts(APPLIED).keys()
        )
        erased = not erasures or (erasures <= set(machine.erasures) and not replaced)
        rows.append(
            {
                "id": id,
                "name": machine.name,
                "this": machine is this,
                "erased": erased,
                "waiting": len(waiting),
            }
        )
    return rows
