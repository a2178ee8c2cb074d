import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Icon, type IconName, Spinner } from "./icon.tsx";
import { toastError } from "./toast.tsx";

interface Props {
  children?: ComponentChildren;
  icon?: IconName;
  /** Its name, where its text does not say enough or it has none. */
  label?: string;
  kind?: "primary" | "danger" | "quiet";
  small?: boolean;
  disabled?: boolean;
  busy?: boolean;
  pressed?: boolean;
  submit?: boolean;
  /** If this gives a promise, the button is busy until that settles, and its failure is told. */
  onClick?: () => unknown;
}

export function Button({ children, icon, label, kind, small, onClick, ...props }: Props) {
  const [working, setWorking] = useState(false);
  const busy = working || props.busy;
  // A busy button is not disabled, as it would lose the keyboard's focus.
  const click = () => {
    const work = busy ? undefined : onClick?.();
    if (!(work instanceof Promise)) return;
    setWorking(true);
    void work.catch(toastError).finally(() => setWorking(false));
  };
  return (
    <button
      type={props.submit ? "submit" : "button"}
      class={["button", kind, small && "small", !children && "square"].filter(Boolean).join(" ")}
      aria-label={label}
      title={children ? undefined : label}
      aria-busy={busy}
      aria-pressed={props.pressed}
      disabled={props.disabled}
      onClick={click}
    >
      {busy ? <Spinner /> : icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

interface SegmentsProps<T> {
  label: string;
  value: T;
  options: readonly { value: T; content: ComponentChildren; label?: string }[];
  onChange: (value: T) => void;
}

/** A choice of one among a few. */
export function Segments<T extends string>({ label, value, options, onChange }: SegmentsProps<T>) {
  return (
    <div class="segments" role="group" aria-label={label}>
      {options.map((option) => (
        <button
          key={option.value}
          type="button"
          aria-pressed={option.value === value}
          aria-label={option.label}
          title={option.label}
          onClick={() => onChange(option.value)}
        >
          {option.content}
        </button>
      ))}
    </div>
  );
}

/** The options for a record from value to name. */
export function optionsOf<T extends string>(names: Record<T, string>) {
  return (Object.keys(names) as T[]).map((value) => ({ value, content: names[value] }));
}
