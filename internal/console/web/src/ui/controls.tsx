import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

interface ButtonProps {
  kind?: "primary" | "danger" | "quiet";
  disabled?: boolean;
  /** The spoken name, where the visible text is not enough. */
  label?: string;
  onClick: () => void;
  children: ComponentChildren;
}

export function Button({ kind, disabled, label, onClick, children }: ButtonProps): VNode {
  return (
    <button type="button" class={`button ${kind ?? ""}`} disabled={disabled} aria-label={label} onClick={onClick}>
      {children}
    </button>
  );
}

interface SegmentedProps<T> {
  label: string;
  options: readonly T[];
  value: T;
  onChange: (value: T) => void;
}

export function Segmented<T extends string>({ label, options, value, onChange }: SegmentedProps<T>): VNode {
  return (
    <fieldset class="segmented" aria-label={label}>
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {option}
        </button>
      ))}
    </fieldset>
  );
}

const typingPause = 200;

interface SearchProps {
  noun: string;
  value: string;
  /** Called when typing pauses. */
  onChange: (value: string) => void;
}

export function Search({ noun, value, onChange }: SearchProps): VNode {
  const [typed, setTyped] = useState(value);
  useLayoutEffect(() => setTyped(value), [value]);
  useLayoutEffect(() => {
    if (typed === value) return;
    const timer = setTimeout(() => onChange(typed), typingPause);
    return () => clearTimeout(timer);
  }, [typed]);
  const label = `Search ${noun}`;
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={typed}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
}
