import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { route } from "../lib/route";
import { Store, useStore } from "../lib/store";
import { Button } from "./controls";
import { Form, type Values } from "./form";
import { toast } from "./toast";

interface Question {
  title: string;
  body: ComponentChildren;
  submit: string;
  /** Marks a loss. The body says what is lost, and focus starts on Cancel or a field, never on the deed. */
  danger?: boolean;
  /** Does the deed, and returns what to tell the user. */
  run: (values: Values) => Promise<string>;
}

const open = new Store<Question | undefined>(undefined);
route.subscribe(() => open.set(undefined));

/** Opens a modal form. */
export function ask(question: Question): void {
  open.set(question);
}

function Modal({ question }: { question: Question }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = (): void => {
    dialog.current?.close(); // Gives focus back to the button that opened it.
    if (open.value === question) open.set(undefined);
  };
  return (
    <dialog ref={dialog} aria-labelledby="dialog-title" onCancel={close}>
      <h2 id="dialog-title">{question.title}</h2>
      <Form
        submit={question.submit}
        danger={question.danger}
        otherButtons={<Button onClick={close}>Cancel</Button>}
        onSubmit={async (values) => {
          toast(await question.run(values));
          close();
        }}
      >
        {question.body}
      </Form>
    </dialog>
  );
}

export function Dialog(): VNode | null {
  const question = useStore(open);
  return question ? <Modal question={question} /> : null;
}
