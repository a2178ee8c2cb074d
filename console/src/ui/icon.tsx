/** Line icons, each one path on a grid of 24. */

const ring = (x: number, y: number, r: number) =>
  `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const frame = "M5 4h14a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z";
const tray = "M4 16v2a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-2";

const PATHS = {
  alert: `${ring(12, 12, 9)}M12 7.5v5.5M12 16.3v.2`,
  back: "M14.5 6l-6 6 6 6",
  box: "M12 2.8l8.2 4.5v9.4L12 21.2l-8.2-4.5V7.3zM4 7.5l8 4.5 8-4.5M12 12v9",
  camera: `M3 9a2 2 0 0 1 2-2h2.5L9 4.5h6L16.5 7H19a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z${ring(12, 13, 3.2)}`,
  chart: "M4 4v14a2 2 0 0 0 2 2h14M9 16v-4M13.5 16V7M18 16v-6",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  copy: "M11 9h7a2 2 0 0 1 2 2v7a2 2 0 0 1-2 2h-7a2 2 0 0 1-2-2v-7a2 2 0 0 1 2-2zM5 15a2 2 0 0 1-1-2V6a2 2 0 0 1 2-2h7a2 2 0 0 1 2 1",
  disk: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  download: `${tray}M12 4v11M7.5 10.5L12 15l4.5-4.5`,
  file: "M13.5 3H7a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V8.5zM13.5 3v5.5H19",
  folder: "M3 7a2 2 0 0 1 2-2h4l2.5 2.5H19a2 2 0 0 1 2 2V17a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  fork: `${ring(6, 5.5, 2.3)}${ring(18, 5.5, 2.3)}${ring(12, 18.5, 2.3)}M6 8v1a3 3 0 0 0 3 3h6a3 3 0 0 0 3-3V8M12 12v4`,
  forward: "M9.5 6l6 6-6 6",
  globe: `${ring(12, 12, 9)}M3 12h18M12 3c-5 5-5 13 0 18c5-5 5-13 0-18`,
  grid: "M4 4h6.5v6.5H4zM13.5 4H20v6.5h-6.5zM4 13.5h6.5V20H4zM13.5 13.5H20V20h-6.5z",
  lanes: "M3.5 6.5h7M8.5 12h9M14.5 17.5h6",
  layers: "M12 3.5l9 4.7-9 4.7-9-4.7zM3 12.3l9 4.7 9-4.7M3 16.3l9 4.7 9-4.7",
  leave: "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4M10 12h10M16 8l4 4-4 4",
  link: "M9.5 14.5l5-5M11 6.5l1.2-1.2a4.6 4.6 0 0 1 6.5 6.5L17.5 13M13 17.5l-1.2 1.2a4.6 4.6 0 0 1-6.5-6.5L6.5 11",
  lock: "M7 11h10a2 2 0 0 1 2 2v5a2 2 0 0 1-2 2H7a2 2 0 0 1-2-2v-5a2 2 0 0 1 2-2zM8 11V8a4 4 0 0 1 8 0v3",
  moon: "M20 14.2A8.5 8.5 0 1 1 9.8 4a6.8 6.8 0 0 0 10.2 10.2z",
  open: "M14 4h6v6M20 4l-9 9M18 14v4a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2V8a2 2 0 0 1 2-2h4",
  play: "M7 4.5l12 7.5-12 7.5z",
  plus: "M12 5v14M5 12h14",
  pulse: "M3 12h4l2.5-7 5 14 2.5-7h4",
  restart: "M19.8 14a8 8 0 1 1-1.6-7.2L20 9M20 4v5h-5",
  screen: "M5 4h14a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2zM8 20h8M12 16v4",
  search: `${ring(10.5, 10.5, 6.5)}M15.5 15.5L20 20`,
  server: "M4 4h16v6.5H4zM4 13.5h16V20H4zM7.5 7.3h.2M7.5 16.8h.2",
  sun: `${ring(12, 12, 4)}M12 2.5v2M12 19.5v2M2.5 12h2M19.5 12h2M5.3 5.3l1.4 1.4M17.3 17.3l1.4 1.4M5.3 18.7l1.4-1.4M17.3 6.7l1.4-1.4`,
  terminal: `${frame}M7.5 9.5l3 2.5-3 2.5M13 15h3.5`,
  trash: "M4 7h16M9 7V4h6v3M6 7l.8 11.2a2 2 0 0 0 2 1.8h6.4a2 2 0 0 0 2-1.8L18 7",
  upload: `${tray}M12 15V4M7.5 8.5L12 4l4.5 4.5`,
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" data-icon={name} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Spinner() {
  return <span class="spinner" aria-hidden="true" />;
}

export function Logo({ size }: { size: number }) {
  return <img src="/console/icon.svg" alt="" width={size} height={size} />;
}
