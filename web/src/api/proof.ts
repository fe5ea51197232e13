/**
 * The half of a sign-in that scripts hold. Cookies ignore ports, so the cookie alone must not be enough;
 * this storage belongs to our origin only.
 */
import { useSyncExternalStore } from "react";

const KEY = "crossdock.proof";
const CHANGED = "crossdock:proof";

export const proof = () => localStorage.getItem(KEY);

let lapsed = false;

/** The gateway ended this tab's last sign-in; the user did not sign out. */
export const hasLapsed = () => lapsed;

export function setProof(value: string | null, { refused = false } = {}) {
  lapsed = refused;
  if (value === null) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, value);
  dispatchEvent(new Event(CHANGED));
}

/** Also tells of a sign-in or sign-out in another tab. */
export function onProofChange(listener: () => void) {
  const stored = (event: StorageEvent) => [KEY, null].includes(event.key) && listener();
  addEventListener("storage", stored);
  addEventListener(CHANGED, listener);
  return () => {
    removeEventListener("storage", stored);
    removeEventListener(CHANGED, listener);
  };
}

export const useProof = () => useSyncExternalStore(onProofChange, proof);
