import { Cell, useCell } from "../state/cell.ts";
import { keep, recall } from "../state/storage.ts";
import { Segments } from "./button.tsx";
import { Icon } from "./icon.tsx";

const theme = new Cell(recall("localStorage", "theme") ?? "system");

export function applyTheme(): void {
  document.documentElement.dataset.theme = theme.value;
}

function choose(next: string): void {
  theme.set(next);
  keep("localStorage", "theme", next);
  applyTheme();
}

export function ThemeSwitch() {
  const options = [
    { value: "system", label: "The system's theme", content: <Icon name="screen" /> },
    { value: "light", label: "Light theme", content: <Icon name="sun" /> },
    { value: "dark", label: "Dark theme", content: <Icon name="moon" /> },
  ];
  return <Segments label="Theme" value={useCell(theme)} options={options} onChange={choose} />;
}
