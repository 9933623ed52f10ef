// Patterns for names, in which `*` matches any text and every other character matches itself.

export const isPattern = (text: string): boolean => text.includes('*');

/** This uses no regular expression, as one with many wildcards can backtrack for a long time. */
export function matcherOf(pattern: string): (name: string) => boolean {
  const [first = '', ...middle] = pattern.split('*');
  const last = middle.pop();
  if (last === undefined) return (name) => name === first;
  return (name) => {
    if (!name.startsWith(first)) return false;
    let position = first.length;
    for (const piece of middle) {
      const found = name.indexOf(piece, position);
      if (found === -1) return false;
      position = found + piece.length;
    }
    return name.length - last.length >= position && name.endsWith(last);
  };
}

/** For patterns from the configuration, which are in Unicode's normal form. */
export const matches = (pattern: string, name: string): boolean =>
  matcherOf(pattern)(name.normalize());

export const matchesAny = (patterns: readonly string[], name: string): boolean =>
  patterns.some((pattern) => matches(pattern, name));

/** The names that a list of exact names and patterns covers. */
export class NameSet {
  private readonly exact: ReadonlySet<string>;
  private readonly matchers: ((name: string) => boolean)[];

  constructor(readonly entries: readonly string[]) {
    this.exact = new Set(entries);
    this.matchers = entries.filter(isPattern).map(matcherOf);
  }

  has(name: string): boolean {
    return this.exact.has(name) || this.matchers.some((matches) => matches(name));
  }
}
