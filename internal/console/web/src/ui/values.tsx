// Small ways to show a value.
import type { ComponentChildren, VNode } from "preact";
import type { Fields, Rate } from "../api/types";
import { bytes, count, rate, text } from "../lib/format";

export type Tone = "good" | "warn" | "bad";

export function Badge({ tone, children }: { tone?: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone ?? ""}`}>{children}</span>;
}

/** A badge for each flag that is set. */
export function Flags({ of }: { of: Record<string, unknown> }): VNode {
  const set = Object.keys(of).filter((name) => of[name]);
  return (
    <span class="badges">
      {set.map((name) => (
        <Badge key={name}>{name}</Badge>
      ))}
    </span>
  );
}

const stateTones: Record<string, Tone> = {
  running: "good",
  flow: "warn",
  blocking: "warn",
  paused: "warn",
  blocked: "bad",
  starting: "warn",
  terminated: "bad",
  error: "bad",
  leader: "good",
  joining: "warn",
  down: "bad",
};

export function State({ of }: { of: string | undefined }): VNode | null {
  return of ? <Badge tone={stateTones[of]}>{of}</Badge> : null;
}

/** Zeros are dimmed, so that the eye finds what is busy. */
export function Count({ of = 0 }: { of: number | undefined }): VNode {
  return <span class={of ? "" : "faint"}>{count(of)}</span>;
}

export function PerSecond({ of, inBytes }: { of: Rate | undefined; inBytes?: boolean }): VNode {
  return <span class={of?.rate ? "" : "faint"}>{inBytes ? `${bytes(of?.rate ?? 0)}/s` : rate(of?.rate)}</span>;
}

export function Code({ of }: { of: string }): VNode {
  return of ? <code>{of}</code> : <span class="faint">(empty)</span>;
}

export function Pairs({ of }: { of: Fields | undefined }): VNode {
  const entries = Object.entries(of ?? {});
  if (entries.length === 0) return <span class="faint">none</span>;
  return (
    <ul class="pairs">
      {entries.map(([key, value]) => (
        <li key={key}>
          <span class="muted">{key}:</span> {text(value)}
        </li>
      ))}
    </ul>
  );
}

/** A list of labelled values, without those that are missing. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
  const known = Object.entries(of).filter(([, value]) => value != null && value !== false && value !== "");
  return (
    <dl class="facts">
      {known.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

interface StatProps {
  label: string;
  value: string;
  note?: string;
  href?: string;
}

export function Stat({ label, value, note, href }: StatProps): VNode {
  return (
    <fieldset class="stat" aria-label={label}>
      {href ? <a href={href}>{label}</a> : <span>{label}</span>}
      <strong class={value.length > 10 ? "long" : ""}>{value}</strong>
      {note && <small>{note}</small>}
    </fieldset>
  );
}
