/** Modal dialogs. The browser's own element traps the focus, and gives it back. */

import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Cell, useCell } from "../state/cell.ts";
import { usePlace } from "../state/router.ts";
import { Button } from "./button.tsx";
import { Form, FormFault, Submit } from "./form.tsx";
import { toastError } from "./toast.tsx";

interface Question {
  title: string;
  body: ComponentChildren;
  wide?: boolean;
  /** With none, the dialog only shows something. It stays open, with the error, if `run` fails. */
  action?: { name: string; danger?: boolean; run: (values: FormData) => unknown };
}

const current = new Cell<Question | undefined>(undefined);

export function ask(question: Question): void {
  current.set(question);
}

export function DialogHost(): VNode | null {
  const question = useCell(current);
  // A dialog is about the page that opened it.
  const page = usePlace().parts.join("/");
  useLayoutEffect(() => () => current.set(undefined), [page]);
  return question ? <Dialog key={question} question={question} /> : null;
}

function Dialog({ question }: { question: Question }) {
  const { title, body, wide, action } = question;
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const close = () => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog
      ref={dialog}
      class={wide ? "wide" : undefined}
      aria-labelledby={id}
      onClose={() => current.value === question && current.set(undefined)}
    >
      <Form
        label={title}
        onSubmit={async (values) => {
          try {
            await action?.run(values);
            close();
          } catch (error) {
            // Closing the dialog does not stop its action, whose failure must still be told.
            if (dialog.current?.open) throw error;
            toastError(error);
          }
        }}
      >
        <div class="stack">
          <h2 id={id}>{title}</h2>
          {typeof body === "string" ? <p class="soft">{body}</p> : body}
          <FormFault />
        </div>
        <footer>
          <Button onClick={close}>{action ? "Cancel" : "Close"}</Button>
          {action && <Submit kind={action.danger ? "danger" : "primary"}>{action.name}</Submit>}
        </footer>
      </Form>
    </dialog>
  );
}
