import { type Inputs, useLayoutEffect, useRef } from "preact/hooks";

/** The attributes of a box that stays scrolled to its end as it grows, unless the reader has left that. */
export function useTail<Box extends HTMLElement>(content: Inputs) {
  const ref = useRef<Box>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) ref.current?.scrollTo(0, ref.current.scrollHeight);
  }, content);
  const onScroll = ({ currentTarget: box }: { currentTarget: Box }) => {
    isAtEnd.current = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
  };
  return { ref, onScroll, role: "log", tabIndex: 0 } as const;
}
