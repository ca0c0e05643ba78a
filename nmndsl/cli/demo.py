"""nmn demo"""

import json
import sys
from functools import partial

from nmndsl.cli.options import Device, Json


def run_command(device: Device = None, as_json: Json = False) -> None:
    """Check a program, run it exactly, train the neural modules, and compare the two.

    It takes about a minute and downloads nothing. Example: nmn demo
    """
    from nmndsl.demo import run_demo

    write_line = partial(print, file=sys.stderr if as_json else sys.stdout, flush=True)
    results = run_demo(write_line, device=device)
    if as_json:
        print(json.dumps(results))
