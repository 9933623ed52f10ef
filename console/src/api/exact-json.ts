interface JsonWithSource {
  parse(
    text: string,
    revive: (key: string, value: unknown, context: { source?: string }) => unknown,
  ): unknown;
  rawJSON(text?: string): unknown;
}

const json = JSON as unknown as JsonWithSource;

/** Numbers keep the digits that were sent, for JSON.stringify to write back. */
export function parseExactly(text: string): unknown {
  return json.parse(text, (_key, value, { source }) =>
    typeof value === 'number' ? json.rawJSON(source) : value,
  );
}
