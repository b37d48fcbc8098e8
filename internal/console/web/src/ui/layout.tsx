import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { ApiError, Unreachable } from "../api/client";
import type { Polled } from "../api/poll";

interface Parent {
  children?: ComponentChildren;
}

interface PageProps extends Parent {
  title: string;
  /** The list that this page belongs to. */
  parent?: { title: string; href: string };
  subtitle?: ComponentChildren;
  actions?: ComponentChildren;
}

export function Page({ title, parent, subtitle, actions, children }: PageProps): VNode {
  useEffect(() => {
    document.title = `${title} · Leveret`;
  }, [title]);
  return (
    <>
      <header class="page-header">
        <div>
          {parent && <a href={parent.href}>{parent.title}</a>}
          <h1>{title}</h1>
          {subtitle && <div class="row muted">{subtitle}</div>}
        </div>
        <div class="row">{actions}</div>
      </header>
      {children}
    </>
  );
}

export function Card({ title, actions, children }: Parent & { title?: string; actions?: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <header>
          <h2>{title}</h2>
          <div class="row">{actions}</div>
        </header>
      )}
      {children}
    </section>
  );
}

export function Empty({ title, children }: Parent & { title: string }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Notice({ tone = "bad", children }: Parent & { tone?: "bad" | "warn" }): VNode {
  return (
    <div class={`notice ${tone}`} role="alert">
      {children}
    </div>
  );
}

/** Shows what was polled, or why it is missing. While the broker is unreachable, the last data stays. */
export function Loaded<T>({
  from,
  children,
}: {
  from: Polled<T>;
  children: (data: T) => ComponentChildren;
}): ComponentChildren {
  const { data, error } = from;
  if (error instanceof ApiError && error.status === 404) {
    return <Empty title="Not found">It does not exist, or no longer does.</Empty>;
  }
  if (error && !(error instanceof Unreachable)) return <Notice>{error.message}</Notice>;
  return data === undefined ? <p class="loading">Loading…</p> : children(data);
}

export function Tabs({ tabs, current }: { tabs: { title: string; href: string }[]; current: string }): VNode {
  return (
    <nav class="tabs" aria-label="Sections">
      {tabs.map(({ title, href }) => (
        <a key={title} href={href} aria-current={title === current ? "page" : undefined}>
          {title}
        </a>
      ))}
    </nav>
  );
}
