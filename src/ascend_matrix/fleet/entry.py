"""What a node starts, from the shipped runner: `entry.py ROOT OUT`."""

import sys
from pathlib import Path

from ascend_matrix.fleet.shipment import relocated
from ascend_matrix.run import provenance
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.request import stored_request
from ascend_matrix.run.stack_cells import run_stack

if __name__ == "__main__":
    root, out = map(Path, sys.argv[1:])
    request = relocated(stored_request(out), root)
    (cell,) = request.cells
    folder = CellFolder(out, cell)
    earlier = folder.header()
    if earlier:
        folder.write_header(provenance.with_paths_of(request, cell, earlier))
    run_stack(request, cell.stack, out)
