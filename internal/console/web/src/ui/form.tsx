// Forms leave their state in the DOM, and read it when they are submitted.
import type { ComponentChildren, VNode } from "preact";
import { useId, useState } from "preact/hooks";
import type { Fields } from "../api/types";
import { readFields } from "./fields-editor";
import { Notice } from "./layout";

export class Values {
  constructor(private readonly data: FormData) {}

  text(name: string): string {
    return String(this.data.get(name) ?? "");
  }

  all(name: string): string[] {
    return this.data.getAll(name).map(String);
  }

  checked(name: string): boolean {
    return this.data.has(name);
  }

  file(name: string): File {
    return this.data.get(name) as File;
  }

  /** Reads a FieldsEditor. */
  fields(name: string): Fields {
    return readFields(this.text(name));
  }
}

interface FormProps {
  submit: string;
  danger?: boolean;
  /** What it throws is shown in the form, which keeps what was typed. */
  onSubmit: (values: Values) => Promise<void>;
  otherButtons?: ComponentChildren;
  children: ComponentChildren;
}

export function Form({ submit, danger, onSubmit, otherButtons, children }: FormProps): VNode {
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState("");

  async function send(form: HTMLFormElement): Promise<void> {
    setBusy(true);
    setFailure("");
    try {
      await onSubmit(new Values(new FormData(form)));
    } catch (error) {
      setFailure((error as Error).message);
    }
    setBusy(false);
  }

  return (
    <form
      aria-busy={busy}
      onSubmit={(event) => {
        event.preventDefault();
        if (!busy) send(event.currentTarget);
      }}
    >
      {children}
      {failure && <Notice>{failure}</Notice>}
      <footer class="row">
        {otherButtons}
        <button type="submit" class={`button ${danger ? "destroy" : "primary"}`}>
          {submit}
        </button>
      </footer>
    </form>
  );
}

interface FieldProps {
  label: string;
  name: string;
  initial?: string;
  help?: string;
}

interface ControlAttributes {
  id: string;
  name: string;
  "aria-describedby": string | undefined;
}

function Field({ label, name, help, children }: FieldProps & { children: (own: ControlAttributes) => VNode }): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, name, "aria-describedby": help && `${id}-help` })}
      {help && <small id={`${id}-help`}>{help}</small>}
    </div>
  );
}

interface InputProps extends FieldProps {
  type?: "password" | "number" | "file";
  required?: boolean;
  autocomplete?: string;
}

export function Input({ type, required, autocomplete = "off", ...field }: InputProps): VNode {
  const options = { type, required, autocomplete, spellcheck: false, defaultValue: field.initial };
  return <Field {...field}>{(own) => <input {...own} {...(options as object)} />}</Field>;
}

export function TextArea(field: FieldProps): VNode {
  return <Field {...field}>{(own) => <textarea {...own} rows={6} spellcheck={false} />}</Field>;
}

interface SelectProps extends FieldProps {
  options: readonly string[];
  onChange?: (value: string) => void;
}

export function Select({ options, onChange, ...field }: SelectProps): VNode {
  const [chosen, setChosen] = useState(field.initial);
  const change = (value: string): void => {
    setChosen(value);
    onChange?.(value);
  };
  const value = chosen !== undefined && options.includes(chosen) ? chosen : options[0];
  return (
    <Field {...field}>
      {(own) => (
        <select {...own} required value={value} onChange={(event) => change(event.currentTarget.value)}>
          {options.map((option) => (
            <option key={option} value={option}>
              {option}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

interface CheckboxProps extends Omit<FieldProps, "initial"> {
  initial?: boolean;
  value?: string;
}

export function Checkbox({ label, name, help, initial, value }: CheckboxProps): VNode {
  return (
    <label class="checkbox">
      <input type="checkbox" name={name} value={value ?? "on"} defaultChecked={initial} />
      <span>
        {label} {help && <small>{help}</small>}
      </span>
    </label>
  );
}
