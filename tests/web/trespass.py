"""What a page that is not the UI's may try, and something for it to harm."""

TRIES = """async ({ui, action}) => {
    const read = await fetch(`${ui}/api/v1/whoami`, {credentials: "include"}).then(() => "read", () => "refused");
    await fetch(ui + action, {method: "POST", mode: "no-cors", credentials: "include"}).catch(() => {});
    const kept = (() => { try { return [localStorage.length, document.cookie] } catch { return [0, ""] } })();
    return [read, ...kept];
}"""
NOTHING = ["refused", 0, ""]


class Victim:
    """A spare token. Revoking it takes a POST with no body, which any page may send anywhere."""

    def __init__(self, api):
        self._api, self._id = api, api.post("/tokens", {"label": "spare"})["id"]
        self.action = f"/api/v1/tokens/{self._id}/revoke"

    def is_harmed(self):
        return not any(
            each["id"] == self._id and not each["revoked_at"] for each in self._api.pages("/tokens")
        )
