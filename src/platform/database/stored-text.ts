// PostgreSQL's text rejects NUL, and UTF-8 makes all lone surrogates equal. They are stored as
// U+FFFF, a noncharacter, and four hex digits; every other string is stored as it is.
const UNSTORABLE = /[\0\uffff\p{Surrogate}]/gu;
const ESCAPED = /\uffff([0-9a-f]{4})/g;

function escape(character: string): string {
  return `\uffff${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

export function toStored(text: string): string {
  return text.replace(UNSTORABLE, escape);
}

export function fromStored(stored: string): string {
  return stored.replace(ESCAPED, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
}
