import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { logIn } from "../api/session";
import { Form, Input } from "../ui/form";

export function Login(): VNode {
  const panel = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    document.title = "Log in · Leveret";
    panel.current?.querySelector("input")?.focus();
  }, []);
  return (
    <main class="login card" ref={panel}>
      <h1 class="brand">
        <img src="icon.svg" alt="" />
        Leveret
      </h1>
      <Form submit="Log in" onSubmit={(values) => logIn(values.text("username"), values.text("password"))}>
        <Input label="Username" name="username" autocomplete="username" required />
        <Input label="Password" name="password" type="password" autocomplete="current-password" required />
      </Form>
      <small>A new broker has the user guest, with the password guest, who can log in only from its own machine.</small>
    </main>
  );
}
