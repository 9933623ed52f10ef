interface JsonWithSource {
  parse(
    text: string,
    revive: (key: string, value: unknown, context: { source?: string }) => unknown,
  ): unknown;
  rawJSON(text?: string): unknown;
}

const json = JSON as unknown as JsonWithSource;

export const KEEPS_DIGITS = 'rawJSON' in JSON;

/** Where the browser can, numbers keep the digits that were sent, for JSON.stringify to write. */
export function parseExactly(text: string): unknown {
  if (!KEEPS_DIGITS) return JSON.parse(text);
  return json.parse(text, (_key, value, { source }) =>
    typeof value === 'number' ? json.rawJSON(source) : value,
  );
}
