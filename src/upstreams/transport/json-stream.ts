// Streams that are not server-sent events: lines of JSON, and a JSON list that is sent item by item.

const STARTS_WITH_OBJECT = /^[\s[]*\{/;

/** Parses JSON, or returns the text if it is not JSON. */
export function parseOrKeep(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** The text of each outermost object that has arrived whole. */
export function* objectsIn(text: string): Generator<string> {
  if (!STARTS_WITH_OBJECT.test(text)) return;
  let [start, depth, isInString] = [0, 0, false];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') {
      isInString = !isInString;
    } else if (isInString) {
      if (character === '\\') at++;
    } else if (character === '{') {
      if (depth++ === 0) start = at;
    } else if (character === '}' && --depth === 0) {
      yield text.slice(start, at + 1);
    }
  }
}
