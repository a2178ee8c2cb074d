/** Forms, whose failures are shown at the field that the API names. */

import { type ComponentChildren, createContext, type InputHTMLAttributes } from "preact";
import { useContext, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { fieldOf, messageOf } from "../state/errors.ts";
import { Button } from "./button.tsx";
import { Notice } from "./states.tsx";

interface Progress {
  busy: boolean;
  /** With no `field`, it is the whole form's. */
  fault?: { field?: string; message: string };
}

const FormProgress = createContext<Progress>({ busy: false });

/** The field that an error's path names: `metadata` has `metadata.product` too. */
function fieldAt(form: HTMLFormElement, path: string | undefined): HTMLElement | undefined {
  const fields = [...form.querySelectorAll<HTMLElement>("[data-field]")];
  return fields.find(({ dataset }) => `${path}.`.startsWith(`${dataset.field}.`));
}

interface FormProps {
  class?: string;
  label: string;
  onSubmit: (values: FormData) => unknown;
  /** Whether it is emptied for another use once it has succeeded. */
  clears?: boolean;
  children: ComponentChildren;
}

export function Form({ label, onSubmit, clears, children, ...props }: FormProps) {
  const form = useRef<HTMLFormElement>(null);
  const [progress, setProgress] = useState<Progress>({ busy: false });

  // Browsers honour `autofocus` only while a page loads.
  useLayoutEffect(() => form.current?.querySelector<HTMLElement>("[autofocus]")?.focus(), []);

  useLayoutEffect(() => {
    const field = form.current && fieldAt(form.current, progress.fault?.field);
    field?.querySelector<HTMLElement>("input, select")?.focus();
  }, [progress.fault]);

  const submit = async (element: HTMLFormElement) => {
    setProgress({ busy: true });
    try {
      await onSubmit(new FormData(element));
      if (clears) element.reset();
      setProgress({ busy: false });
    } catch (error) {
      const field = fieldAt(element, fieldOf(error))?.dataset.field;
      // Beside its field, a message need not begin with that field's name.
      const message = messageOf(error, field !== undefined);
      setProgress({ busy: false, fault: { field, message } });
    }
  };

  return (
    <form
      ref={form}
      class={props.class}
      aria-label={label}
      noValidate
      onSubmit={(event) => {
        event.preventDefault();
        if (!progress.busy) void submit(event.currentTarget);
      }}
    >
      <FormProgress.Provider value={progress}>{children}</FormProgress.Provider>
    </form>
  );
}

/** Where a failure that belongs to no field is shown. */
export function FormFault() {
  const { fault } = useContext(FormProgress);
  return fault && fault.field === undefined ? <Notice kind="error">{fault.message}</Notice> : null;
}

export function Submit(props: Parameters<typeof Button>[0]) {
  return <Button kind="primary" {...props} submit busy={useContext(FormProgress).busy} />;
}

/** A field's hint or, in its place, its fault, and the attributes that tie a control to that. */
export function useNote(name: string, hint: ComponentChildren) {
  const id = useId();
  const { fault } = useContext(FormProgress);
  const invalid = fault?.field === name;
  const note = invalid ? (
    <p key="fault" id={id} class="fault" role="alert">
      {fault.message}
    </p>
  ) : (
    hint && (
      <p id={id} class="hint">
        {hint}
      </p>
    )
  );
  return { note, ties: { "aria-invalid": invalid, "aria-describedby": note ? id : undefined } };
}

interface FieldProps {
  /** Its path in the API's request. */
  name: string;
  label: string;
  hint?: ComponentChildren;
}

/** What is typed here is names, paths and commands, which a browser should not try to mend. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: false } as const;

type InputProps = Pick<
  InputHTMLAttributes<HTMLInputElement>,
  "placeholder" | "defaultValue" | "autofocus" | "disabled" | "inputMode" | "autocomplete"
> & { suggestions?: readonly string[]; secret?: boolean };

export function TextField({
  name,
  label,
  hint,
  suggestions,
  secret,
  ...input
}: FieldProps & InputProps) {
  const id = useId();
  const { note, ties } = useNote(name, hint);
  const common = { id, name, ...VERBATIM, ...ties, ...input };
  return (
    <div class="field" data-field={name}>
      <label for={id}>{label}</label>
      {secret ? (
        <input type="password" {...common} />
      ) : (
        <input type="text" list={suggestions && `${id}-list`} {...common} />
      )}
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
      {note}
    </div>
  );
}

/** The whole of a form with one field: that field, its button beside it, and any fault below. */
export function InlineField({
  name,
  label,
  mono,
  children,
  ...input
}: Omit<FieldProps, "hint"> &
  Pick<InputProps, "placeholder" | "inputMode"> & { mono?: boolean; children: ComponentChildren }) {
  const { note, ties } = useNote(name, undefined);
  return (
    <div class="field" data-field={name}>
      <div class="inline-form">
        <input
          type="text"
          class={mono ? "mono" : undefined}
          name={name}
          aria-label={label}
          {...VERBATIM}
          {...ties}
          {...input}
        />
        {children}
      </div>
      {note}
      <FormFault />
    </div>
  );
}

interface SelectProps extends FieldProps {
  options: readonly (readonly [value: string, name: string])[];
  initial?: string;
}

export function SelectField({ name, label, hint, options, initial }: SelectProps) {
  const id = useId();
  const { note, ties } = useNote(name, hint);
  const [chosen, choose] = useState(initial);
  const [shown] = options.find(([value]) => value === chosen) ?? options[0] ?? [];
  return (
    <div class="field" data-field={name}>
      <label for={id}>{label}</label>
      <select
        id={id}
        name={name}
        {...ties}
        value={shown}
        onChange={(event) => choose(event.currentTarget.value)}
      >
        {options.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
      {note}
    </div>
  );
}

/** One part of a long form. */
export function Section({
  title,
  about,
  children,
}: {
  title: string;
  about: string;
  children: ComponentChildren;
}) {
  return (
    <section class="form-section">
      <header>
        <h2>{title}</h2>
        <p class="hint">{about}</p>
      </header>
      <div class="stack">{children}</div>
    </section>
  );
}
