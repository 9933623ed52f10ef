// Controls (C0, C1, DEL), what reorders or breaks a line, and halves of surrogate pairs.
// Joiners stay: Persian, Indic scripts and emoji need them.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}\p{Cs}]/gu;

function escape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Someone else's text on one line, with whatever could steer a terminal written as `\u001b`. */
export function printable(text: string): string {
  return text.replace(UNSAFE, escape);
}

/** The same, but tabs and line ends stay. JSON keeps its value, since the escapes are its own. */
export function printableLines(text: string): string {
  return text.replace(UNSAFE, (character, at: number) => {
    const isLayout = character === '\n' || character === '\t' || text.startsWith('\r\n', at);
    return isLayout ? character : escape(character);
  });
}
