// Parses one file of an OpenAPI description, and finds out where its references lead.

import { LineCounter, parseDocument, visit, type Document } from 'yaml';
import { ExactNumber, isJsonObject, parseJson, type JsonObject } from '../../platform/json/json.js';

const MAX_DEPTH = 256;
const MAX_YAML_ALIASES = 100_000;
const HOLDS_DATA = /^(const|default|enum|examples?)$/;
const HOLDS_NAMES = /^(properties|schemas|definitions|\$defs|parameters|responses|requestBodies)$/;
// YAML takes a no-break space for a letter, so it reads these lines as text, without an error.
const MISREAD_LINE = /^(-?[\u00a0\u202f]|[a-z$]\w*:[\u00a0\u202f])/;

function exactInteger(_key: unknown, value: unknown): unknown {
  if (typeof value !== 'bigint') return value;
  return Number.isSafeInteger(Number(value)) ? Number(value) : new ExactNumber(String(value));
}

function refuseMisreadLines(document: Document, text: string, lines: LineCounter): void {
  visit(document, {
    Scalar(_position, { type, source = '', range }) {
      if (type !== 'PLAIN' || !range || !MISREAD_LINE.test(source)) return;
      const { line, col } = lines.linePos(range[0]);
      const startsLine = /^[ -]*$/.test(text.slice(range[0] - col + 1, range[0]));
      if (startsLine) throw new Error(`YAML would misread line ${line}`);
    },
  });
}

export function parseText(text: string): unknown {
  if (/^\s*<(?!<)/.test(text)) throw new Error('it is a web page or XML; expected JSON or YAML');
  if (/^\s*\{\s*"/.test(text)) return parseJson(text, MAX_DEPTH);
  const lineCounter = new LineCounter();
  const options = { lineCounter, intAsBigInt: true, merge: true, uniqueKeys: false };
  const document = parseDocument(text, { ...options, logLevel: 'error' });
  if (document.errors[0]) throw document.errors[0];
  refuseMisreadLines(document, text, lineCounter);
  return document.toJS({ reviver: exactInteger, maxAliasCount: MAX_YAML_ALIASES });
}

function pointerTo(path: string[]): string {
  const steps = path.map((step) => step.replaceAll('~', '~0').replaceAll('/', '~1'));
  return ['#', ...steps.map(encodeURIComponent)].join('/');
}

/** The references of a description's files. The resolver knows only URLs with JSON Pointers. */
export class References {
  private readonly referrers: JsonObject[] = [];
  /** The pointer to each schema that has an `$id` or an anchor, by the absolute form of that name. */
  private readonly pointers = new Map<string, string>();

  /** Makes each `$ref` of a file absolute, so that it still resolves when used from another. */
  add(content: unknown, absolute: (reference: string) => string): void {
    const walk = (value: unknown, path: string[], outerScope?: string[]): void => {
      if (typeof value !== 'object' || value === null) return;
      const object = value as JsonObject;
      const { $ref, $id, $anchor = object.$dynamicAnchor } = object;
      // Generators embed whole schemas, whose `#/$defs/…` means their own `$defs`.
      const scope = outerScope ?? (isJsonObject(object.$defs) ? path : undefined);
      if (typeof $ref === 'string') {
        object.$ref = absolute($ref.replace(/^#(?=\/\$defs\/)/, () => pointerTo(scope ?? [])));
        this.referrers.push(object);
      }
      for (const name of [$id, typeof $anchor === 'string' && `#${$anchor}`]) {
        if (typeof name !== 'string' || name.startsWith('#/')) continue;
        this.pointers.set(absolute(name), absolute(pointerTo(path)));
      }
      for (const key in object) {
        // Examples and defaults are shown to callers, who must not learn the document's address.
        if (HOLDS_DATA.test(key) && !HOLDS_NAMES.test(path.at(-1) ?? '')) continue;
        walk(object[key], [...path, key], scope);
      }
    };
    walk(content, []);
  }

  /** Replaces each reference to a schema's name with a pointer. Call it when all files are read. */
  resolveNames(root: URL): void {
    for (const referrer of this.referrers) {
      const reference = String(referrer.$ref).replace(`${root.href}#`, '#');
      referrer.$ref = this.pointers.get(reference) ?? referrer.$ref;
    }
  }
}
