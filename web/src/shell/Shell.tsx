import { useEffect, useRef } from "react";
import { Navigate, Outlet, ScrollRestoration, useLocation } from "react-router";

import { useChanges } from "@/api/changes";
import { answer, api } from "@/api/client";
import { Me } from "@/api/me";
import { useProof } from "@/api/proof";
import { useLive } from "@/api/queries";
import { withQuery } from "@/ui/address";
import { Loaded } from "@/ui/Loaded";
import { Notice } from "@/ui/Notice";

import classes from "./shell.module.css";
import { Sidebar } from "./Sidebar";

export function Shell() {
  const proof = useProof();
  const { pathname, search } = useLocation();
  if (proof) return <SignedIn key={proof} />;
  return (
    <Navigate to={withQuery("/sign-in", { next: pathname === "/" ? null : pathname + search })} replace />
  );
}

function SignedIn() {
  const me = useLive({
    key: ["whoami"],
    on: { access: true },
    read: (signal) => answer(api.GET("/api/v1/whoami", { signal })),
  });
  const connected = useChanges();
  const main = useRef<HTMLElement>(null);
  const { pathname } = useLocation();
  const first = useRef(pathname);
  useEffect(() => {
    // After a move to another page, the keyboard goes on from its content.
    if (pathname !== first.current && !main.current?.contains(document.activeElement)) {
      main.current?.focus({ preventScroll: true });
    }
    first.current = pathname;
  }, [pathname]);
  return (
    <Loaded query={me}>
      {(identity) => (
        <Me value={identity}>
          <div className={classes.shell}>
            <Sidebar />
            <main id="content" ref={main} tabIndex={-1} className={classes.main}>
              <Outlet />
              <div role="status" className={classes.lost}>
                {!connected && <Notice tone="wait" title="The connection was lost. Reconnecting…" />}
              </div>
            </main>
          </div>
          <ScrollRestoration />
        </Me>
      )}
    </Loaded>
  );
}
