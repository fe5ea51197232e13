"""Saves pictures of the running showcase's pages, and prints what is wrong with them.

python -m tests.web.look FOLDER /tasks '/tasks/{running}/scalars' --dark
"""

import argparse
import re
from pathlib import Path

from tests.harness.browser import chromium
from tests.web.checks import page_faults
from tests.web.showcase.installation import MEMBERS, Showcase
from tests.web.visitor import Visitor


def photograph(visitor, file, whole=False):
    """Returns the page's faults."""
    visitor.page.screenshot(path=file, full_page=whole)
    return page_faults(visitor)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the showcase's")
    parser.add_argument("paths", nargs="+", help="{NAME} stands for the id that the showcase printed for it")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--height", type=int, default=800)
    parser.add_argument("--whole", action="store_true", help="the page's full length")
    parser.add_argument("--user", choices=MEMBERS, default="ada")
    args = parser.parse_args()
    showcase, scheme = Showcase(args.folder), "dark" if args.dark else "light"
    if not showcase.ids:
        parser.error(f"no showcase is in {args.folder}; start one with `python -m tests.web.showcase FOLDER`")
    with chromium() as browser:
        visitor = Visitor(browser, showcase.url, scheme, args.width, args.height).sign_in(
            showcase.api(args.user)
        )
        for path in args.paths:
            file = args.folder / "pictures" / f"{'-'.join(re.findall(r'[a-zA-Z0-9]+', path))}-{scheme}.png"
            visitor.look_at(path.format_map(showcase.ids))
            print(file, *photograph(visitor, file, args.whole), sep="\n  ")


if __name__ == "__main__":
    main()
