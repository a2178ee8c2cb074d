import type { Cube } from "glac";

export interface TabProps {
  /** A new handle each time that the cube is read, so hooks depend on its `id`. */
  cube: Cube;
  /** Reads the cube again. */
  reload: () => void;
}
