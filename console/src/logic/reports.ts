/** What a terminal sends that nobody typed. Like any input, it would wake a sleeping sandbox. */

/* eslint-disable no-control-regex -- these are escape sequences */

/** An answer to a program's query: for the cursor's place, a mode, a colour or the terminal's kind. */
export function isAnswer(input: string): boolean {
  return /^\x1b(?:\[[?>]?[\d;]*(?:\$y|[cRnt])|[P\]].+)$/s.test(input);
}

/** News that the terminal has gained or lost the focus, or that the pointer is passing over it. */
export function isGlance(input: string): boolean {
  return /^\x1b\[(?:[IO]|<35;\d+;\d+M)$/.test(input);
}
