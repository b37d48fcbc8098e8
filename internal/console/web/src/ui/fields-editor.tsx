// An editor for a table of typed values: arguments, headers, properties or a policy's definition.
import type { VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Fields } from "../api/types";
import { text } from "../lib/format";
import { Button } from "./controls";

const types = ["text", "number", "boolean", "JSON"] as const;
type Type = (typeof types)[number];

/** A key that the editor offers, and whose type it knows. */
export interface Known {
  key: string;
  title: string;
  type: Type;
  help: string;
  choices?: string[];
}

interface Entry {
  id: number;
  key: string;
  type: Type;
  value: string;
  added?: boolean;
}

let lastId = 0;

function entryOf(key: string, value: unknown): Entry {
  const type = typeof value === "string" ? "text" : (types.find((name) => name === typeof value) ?? "JSON");
  return { id: ++lastId, key, type, value: text(value) };
}

function parse({ key, type, value }: Entry): unknown {
  if (type === "text") return value;
  try {
    const parsed: unknown = JSON.parse(value);
    if (type === "JSON" || typeof parsed === type) return parsed;
  } catch {
    // Reported below, with the key's name.
  }
  throw new Error(`${key} must be ${{ number: "a number", boolean: "true or false", JSON: "valid JSON" }[type]}.`);
}

/** Turns what an editor put in its form into values, or throws an error that names the bad one. */
export function readFields(submitted: string): Fields {
  const entries = (JSON.parse(submitted || "[]") as Entry[]).filter(({ key, value }) => key || value);
  const seen = new Set<string>();
  for (const { key, value } of entries) {
    if (!key) throw new Error(`The value “${value}” needs a key.`);
    if (seen.has(key)) throw new Error(`${key} is given twice.`);
    seen.add(key);
  }
  return Object.fromEntries(entries.map((entry) => [entry.key, parse(entry)]));
}

interface RowProps {
  entry: Entry;
  known: Known | undefined;
  onChange: (change: Partial<Entry>) => void;
  onRemove: () => void;
}

function Row({ entry, known, onChange, onRemove }: RowProps): VNode {
  const choicesId = useId();
  const row = useRef<HTMLDivElement>(null);
  // The button that added this row may be gone, and focus with it.
  useLayoutEffect(() => {
    if (entry.added) row.current?.querySelectorAll("input")[entry.key ? 1 : 0]?.focus();
  }, []);
  return (
    <div class="entry" ref={row}>
      <input
        aria-label="Key"
        placeholder="key"
        value={entry.key}
        onInput={(e) => onChange({ key: e.currentTarget.value })}
      />
      <input
        aria-label={`Value of ${entry.key}`}
        placeholder="value"
        list={choicesId}
        value={entry.value}
        onInput={(e) => onChange({ value: e.currentTarget.value })}
      />
      <select aria-label="Type" value={entry.type} onChange={(e) => onChange({ type: e.currentTarget.value as Type })}>
        {types.map((type) => (
          <option key={type}>{type}</option>
        ))}
      </select>
      <Button kind="quiet" label={`Remove ${entry.key}`} onClick={onRemove}>
        ×
      </Button>
      <datalist id={choicesId}>
        {known?.choices?.map((choice) => (
          <option key={choice} value={choice} />
        ))}
      </datalist>
      {known && <small>{known.help}</small>}
    </div>
  );
}

interface Props {
  label: string;
  name: string;
  known?: Known[];
  initial?: Fields;
}

export function FieldsEditor({ label, name, known = [], initial = {} }: Props): VNode {
  const [entries, setEntries] = useState(() => Object.entries(initial).map(([key, value]) => entryOf(key, value)));
  const add = (key: string, type: Type, value: string): void =>
    setEntries([...entries, { id: ++lastId, key, type, value, added: true }]);
  const unused = known.filter(({ key }) => !entries.some((entry) => entry.key === key));
  return (
    <fieldset class="field">
      <legend>{label}</legend>
      <input type="hidden" name={name} value={JSON.stringify(entries)} />
      {entries.map((entry) => (
        <Row
          key={entry.id}
          entry={entry}
          known={known.find(({ key }) => key === entry.key)}
          onChange={(change) => setEntries(entries.map((other) => (other === entry ? { ...entry, ...change } : other)))}
          onRemove={() => setEntries(entries.filter((other) => other !== entry))}
        />
      ))}
      <div class="chips">
        {unused.map(({ key, title, type, help }) => (
          <button key={key} type="button" title={help} onClick={() => add(key, type, type === "boolean" ? "true" : "")}>
            + {title}
          </button>
        ))}
        <button type="button" onClick={() => add("", "text", "")}>
          + {known.length ? "Other" : "Add"}
        </button>
      </div>
    </fieldset>
  );
}
