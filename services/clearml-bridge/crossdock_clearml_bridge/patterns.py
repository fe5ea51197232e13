"""The client's regular expressions. RE2 never backtracks, so a search costs at most its size times the text's."""

import re
import time

import re2

from crossdock_chassis.problems import Invalid

LONGEST = 2000
"""In characters, and also in RE2's instructions, of which `x{1000}` makes a thousand."""
SEARCHED = 65_536
"""How many of a field's first characters are looked at."""
MOST_SECONDS = 2
"""Of processor time, over all of one expression's searches."""

_LITERAL = re.compile(r"(\^?)((?:[^\\^$.|?*+(){}\[\]]|\\[^\w])*+)(\$?)")


class Pattern:
    def __init__(self, written: str) -> None:
        if len(written) > LONGEST:
            raise Invalid(f"the regular expression has more than {LONGEST:,} characters")
        options = re2.Options()
        options.log_errors, options.never_capture, options.max_mem = False, True, 2**20
        self._shown = shown = f'the regular expression "{written[:80]}"'
        self._spent = 0.0
        try:
            self._compiled = re2.compile(written, options)
        except re2.error as error:
            raise Invalid(
                f"{shown} cannot be used: {error.args[0].decode(errors='replace')[:100]}",
                "Use re.escape for a plain name. Look-around and back-references are not supported.",
            ) from None
        if self._compiled.programsize > LONGEST:
            raise Invalid(f"{shown} is too costly", "Use fewer or smaller counts of repeats.")
        plain = _LITERAL.fullmatch(written)
        self.literal = re.sub(r"\\(.)", r"\1", plain[2], flags=re.DOTALL) if plain else ""
        """Text that every match holds, if that is all there is to it."""
        self.whole = self.literal if plain and plain[1] and plain[3] else ""
        """The one text that matches, if there is only one."""

    def found_in(self, text: str) -> bool:
        if self._spent > MOST_SECONDS:
            raise Invalid(f"{self._shown} is too costly", "Simplify it, or search fewer records.")
        began = time.thread_time()
        found = self._compiled.search(text[:SEARCHED]) is not None
        self._spent += time.thread_time() - began
        return found
