/** Single sign-on. The flow is kept in our origin's storage, so only the browser that left can come back. */
import { answer, api } from "./client";
import { ApiError } from "./errors";
import { setProof } from "./proof";

const KEY = "crossdock.flows";
const MOST_KEPT = 5;

interface Flow {
  state: string | null;
  flow: string;
  next: string;
}

const kept = () => JSON.parse(localStorage.getItem(KEY) ?? "[]") as Flow[];
const keep = (flows: Flow[]) => localStorage.setItem(KEY, JSON.stringify(flows.slice(-MOST_KEPT)));

export async function leaveForProvider(next: string) {
  const { url, flow } = await answer(api.POST("/api/v1/sso/starts"));
  keep([...kept(), { state: new URL(url).searchParams.get("state"), flow, next }]);
  location.assign(url);
}

export async function comeBack(query: URLSearchParams) {
  const [state, code, error] = ["state", "code", "error"].map((name) => query.get(name));
  const ours = kept().find((each) => each.state === state);
  keep(kept().filter((each) => each.state !== state));
  // An error's words are shown only after this check, or anyone could put theirs on our page.
  if (!ours || !state)
    throw new ApiError(401, "this sign-in was not started in this browser", "Sign in again.");
  if (!code) {
    const why = query.get("error_description") ?? error;
    throw new ApiError(401, "the identity provider did not sign you in", why?.slice(0, 500));
  }
  const body = { flow: ours.flow, state, code, iss: query.get("iss") };
  const signedOn = await answer(api.POST("/api/v1/sso/returns", { body }));
  setProof(signedOn.proof);
  return { team: signedOn.team, choices: signedOn.choices, next: ours.next };
}

export async function switchTeam(team: string) {
  setProof((await answer(api.POST("/api/v1/sso/switches", { body: { team } }))).proof);
}
