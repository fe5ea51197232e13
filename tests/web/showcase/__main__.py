"""python -m tests.web.showcase FOLDER [--stop]"""

import argparse
from pathlib import Path

from tests.web.showcase.installation import Showcase

parser = argparse.ArgumentParser(description="Start Crossdock in a folder, and fill it the first time.")
parser.add_argument("folder", type=Path)
parser.add_argument("--stop", action="store_true", help="end its jobs and stop it; the data stays")
args = parser.parse_args()

showcase = Showcase(args.folder.resolve())
if args.stop:
    showcase.stop()
else:
    showcase.start()
    for name, made in showcase.ids.items():
        print(f"{name:12}{made}")
    print(f"Running at {showcase.url}. The members' tokens are in {args.folder / 'showcase.json'}.")
