"""Two ways to work a page, with the same methods."""

from playwright.sync_api import expect

_MOST_KEYS = 150


class Mouse:
    def press(self, control):
        control.click()

    def tick(self, box):
        box.check()

    def write(self, field, text):
        field.fill(text)

    def choose(self, select, option):
        select.click()
        select.page.get_by_role("option", name=option).first.click()


class Keyboard:
    """It gets to a control by Tab alone."""

    def press(self, control):
        self._reach(control).press("Enter")

    def tick(self, box):
        self._reach(box).press("Space")

    def write(self, field, text):
        keyboard = self._reach(field)
        keyboard.press("Control+A")
        keyboard.insert_text(text)

    def choose(self, select, option):
        keyboard = self._reach(select)
        keyboard.press("ArrowDown")
        wanted = select.page.get_by_role("option", name=option).first.get_attribute("id")
        _repeat(
            keyboard, "ArrowDown", lambda: select.get_attribute("aria-activedescendant") == wanted, select
        )
        keyboard.press("Enter")

    def _reach(self, control):
        expect(control).to_be_enabled()
        before = (
            "each => each.compareDocumentPosition(document.activeElement) == Node.DOCUMENT_POSITION_FOLLOWING"
        )
        key = "Shift+Tab" if control.evaluate(before) else "Tab"
        _repeat(
            control.page.keyboard, key, lambda: control.evaluate("each => each.matches(':focus')"), control
        )
        return control.page.keyboard


def _repeat(keyboard, key, arrived, control):
    for _ in range(_MOST_KEYS):
        if arrived():
            return
        keyboard.press(key)
    raise AssertionError(f"{key} does not lead to {control}")
