import { Button } from "./button.tsx";
import { toast } from "./toast.tsx";

export async function copy(text: string, what: string): Promise<void> {
  // Browsers keep the clipboard from a page that came by plain HTTP from another machine.
  if (!isSecureContext) return void prompt(`Copy the ${what}:`, text);
  await navigator.clipboard.writeText(text);
  toast(`Copied the ${what}`);
}

export function Copyable({ text, what }: { text: string; what: string }) {
  return (
    <span class="copy">
      <code class="clip">{text}</code>
      <Button
        small
        kind="quiet"
        icon="copy"
        label={`Copy the ${what}`}
        onClick={() => copy(text, what)}
      />
    </span>
  );
}
