"""The steps from a git URL to a chat, by what a user sees. No address is typed, and no page is loaded again."""

import re

from playwright.sync_api import expect

QUESTION = "What is the capital of Veloria?"
_KEEP_TEXTS = """log => {
    const texts = [];
    const watcher = new MutationObserver(() => texts.push(log.textContent));
    watcher.observe(log, {subtree: true, childList: true, characterData: true});
    return texts;
}"""


class Steps:
    def __init__(self, page, hands, patience=60):
        """`patience` is the seconds that training, or loading a model, may take."""
        self.page, self.hands, self.timeout = page, hands, patience * 1000

    def find(self, role, name):
        return self.page.get_by_role(role, name=name, exact=True)

    def go(self, navigation, link):
        self.hands.press(self.find("navigation", navigation).get_by_role("link", name=link, exact=True))

    def write(self, **fields):
        for label, text in fields.items():
            self.hands.write(self.find("textbox", label), text)

    def choose(self, label, option):
        self.hands.choose(self.page.get_by_role("combobox", name=label), option)

    def save_draft(self, name, repository, secret, arguments, packages):
        self.go("Main", "Tasks")
        self.hands.press(self.find("link", "New task").first)
        self.write(Name=name, Repository=repository, Branch="main")
        self.choose("Secret, if it is private", secret)
        self.write(Script="train.py", Arguments=arguments)
        self.choose("Packages", packages)
        self.hands.press(self.find("button", "Save as draft"))
        self.see_status("Draft")

    def enqueue(self, queue):
        self.hands.press(self.find("button", "Enqueue"))
        self.choose("Queue", queue)
        self.hands.press(self.page.get_by_role("dialog").get_by_role("button", name="Enqueue"))
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def see_status(self, status):
        expect(self.find("status", "Status")).to_have_text(status, ignore_case=True, timeout=self.timeout)

    def see_in_console(self, text):
        expect(self.find("log", "Console")).to_contain_text(text, timeout=self.timeout)

    def chart(self, title):
        return self.find("figure", re.compile(f"^{title}\\b"))

    def run_clone(self, name, parameter, value, queue):
        self.hands.press(self.find("button", "Clone"))
        self.write(Name=name, **{parameter: value})
        self.choose("Queue", queue)
        self.hands.press(self.find("button", "Save and enqueue"))
        expect(self.find("heading", name)).to_be_visible()

    def compare(self, *names):
        self.go("Main", "Tasks")
        for name in names:
            self.hands.tick(self.find("checkbox", f"Select {name}"))
        self.hands.press(self.find("button", "Compare").or_(self.find("link", "Compare")))

    def deploy(self, queue, engine):
        """The model of the task that is open."""
        self.go("Task", "Outputs")
        self.hands.press(self.find("table", "Models").get_by_role("link", name="Deploy"))
        self.choose("Engine", engine)
        self.choose("Queue", queue)
        self.hands.press(self.find("button", "Deploy"))
        expect(self.page.get_by_role("main").get_by_text("active", exact=True).first).to_be_visible(
            timeout=self.timeout
        )

    def chat(self, question, answer):
        """Returns each text that the conversation showed on the way."""
        self.go("Endpoint", "Chat")
        log = self.find("log", "Conversation")
        shown = log.evaluate_handle(_KEEP_TEXTS)
        self.write(Message=question)
        self.hands.press(self.find("button", "Send"))
        expect(log).to_contain_text(answer, timeout=self.timeout)
        expect(log).to_have_attribute("aria-busy", "false")
        return shown.json_value()


def streamed(texts):
    """Whether the answer's start was seen without its end."""
    return any(re.search(r"Answer: \s*The", text) and "Brindlemark" not in text for text in texts)
