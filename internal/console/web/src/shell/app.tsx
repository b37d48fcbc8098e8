import type { VNode } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { identity, reachable } from "../api/client";
import { rarely, usePolled, useResource } from "../api/poll";
import { loadVhosts } from "../api/session";
import type { Identity, Overview } from "../api/types";
import { route } from "../lib/route";
import { useStore } from "../lib/store";
import { Dialog } from "../ui/dialog";
import { Loaded, Notice } from "../ui/layout";
import { Toast } from "../ui/toast";
import { Login } from "./login";
import { pageAt } from "./routes";
import { Sidebar } from "./sidebar";

/** Asks whether the browser still holds a session, until the broker answers. */
function Resume(): null {
  const { data } = useResource<Identity>("/whoami");
  useEffect(() => data && identity.set(data), [data]);
  return null;
}

function Alarms(): VNode {
  const alarms = useResource<Overview>("/overview", rarely).data?.alarms ?? [];
  return (
    <>
      {alarms.map((alarm) => (
        <Notice key={alarm} tone="warn">
          <b>The {alarm} alarm is on.</b> Publishers are blocked until it clears.
        </Notice>
      ))}
    </>
  );
}

function Guarded({ children }: { children: VNode }): VNode {
  const [error] = useErrorBoundary((thrown) => reportError(thrown));
  return error ? <Notice>This page could not be shown: {String(error)}</Notice> : children;
}

function Workspace({ user }: { user: string }): VNode {
  const { segments } = useStore(route);
  // Each thing starts afresh, but its tabs share one state.
  const thing = JSON.stringify(segments.slice(0, 3));
  const main = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [thing]);
  return (
    <div class="workspace">
      <Sidebar user={user} />
      <main ref={main} tabIndex={-1}>
        <Alarms />
        <Loaded from={usePolled("vhosts", loadVhosts, rarely)}>
          {() => <Guarded key={thing}>{pageAt(segments)}</Guarded>}
        </Loaded>
      </main>
      <Dialog />
    </div>
  );
}

export function App(): VNode {
  const user = useStore(identity);
  return (
    <>
      {!useStore(reachable) && (
        <div class="offline" role="alert">
          <b>The broker cannot be reached.</b> What you see may be out of date. Trying again…
        </div>
      )}
      {user === undefined && <Resume />}
      {user === null && <Login />}
      {user && <Workspace user={user.name} />}
      <Toast />
    </>
  );
}
