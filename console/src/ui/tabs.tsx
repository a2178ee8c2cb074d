import { useLayoutEffect, useRef } from "preact/hooks";
import { href } from "../state/router.ts";
import { Icon, type IconName } from "./icon.tsx";

export interface TabLink {
  /** Below the page's own. The first tab has none. */
  path?: string;
  name: string;
  icon: IconName;
}

interface Props {
  label: string;
  /** The page's path. */
  base: string;
  tabs: readonly TabLink[];
  current: TabLink | undefined;
}

export function Tabs({ label, base, tabs, current }: Props) {
  // A narrow screen has room for only some of them.
  const bar = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const link = bar.current?.querySelector("[aria-current]");
    link?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [current]);
  return (
    <nav ref={bar} class="tabs" aria-label={label}>
      {tabs.map((tab) => (
        <a
          key={tab.name}
          href={href(tab.path ? `${base}/${tab.path}` : base)}
          aria-current={tab === current ? "page" : undefined}
        >
          <Icon name={tab.icon} />
          {tab.name}
        </a>
      ))}
    </nav>
  );
}
