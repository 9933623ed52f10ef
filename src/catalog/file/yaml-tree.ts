// Reads YAML with scalars kept as typed. Plain YAML would turn the name 007 into 7, and 1.0 into 1.

import {
  isNode,
  isPair,
  isScalar,
  LineCounter,
  parseDocument,
  visit,
  type Document,
  type Pair,
  type Scalar,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { UserError } from '../../platform/errors.js';
import { invalidSettings, type SettingProblem } from '../../platform/validation.js';
import { rememberOrder } from './values.js';

// Generous for real files, but stops nested aliases that would exhaust the memory.
const MAX_ALIASES = 100_000;
const MAX_DEPTH = 200;

/** A scalar that YAML reads as a number or a boolean. */
class Typed {
  constructor(
    readonly written: string,
    readonly value: unknown,
  ) {}
}

interface YamlTree {
  /** Maps, lists, text, null and Typed. `toPlain` reads it. */
  root: unknown;
  warnings: SettingProblem[];
  /** The line of the value at a path, or of the nearest value that contains that path. */
  lineOf: (path: PropertyKey[]) => number;
}

const isPlain = (node: unknown): node is Scalar => isScalar(node) && node.type === 'PLAIN';
const keyOf = ({ key }: Pair): string => (isScalar(key) ? (key.source ?? '') : '');
const pathOf = (ancestors: readonly unknown[]): string[] => ancestors.filter(isPair).map(keyOf);

/** In `{a: x, y}`, YAML ends the value at the comma and makes a key of the rest. */
function cutValues({ items }: YAMLMap, path: string[]): SettingProblem[] {
  const message =
    'a comma inside { } ends the value. Put text in quotes and a list in [ ], ' +
    'and write a number without commas';
  return items
    .filter(({ value }, index) => isPlain(value) && items[index + 1]?.value === null)
    .map((pair) => ({ path: [...path, keyOf(pair)], message }));
}

const THOUSANDS = /^[1-9]\d{0,2},(000\b|\d{3}( ?\/| per ))/;
const BUDGET_WITH_COMMA = /^\d+,\d+ ?[\p{L}\p{Sc}]+( ?\/| per )/u;

/** Finds `[10,000]`, which YAML reads as two items. `[100,200]` may well be meant as two. */
function cutNumbers({ items }: YAMLSeq, path: string[]): SettingProblem[] {
  return items.flatMap((item, index) => {
    const next = items[index + 1];
    if (!isPlain(item) || !isPlain(next) || item.range?.[1] !== (next.range?.[0] ?? 0) - 1)
      return [];
    const written = `${item.source},${next.source}`;
    if (!THOUSANDS.test(written) && !BUDGET_WITH_COMMA.test(written)) return [];
    return {
      path,
      message: `expected a number without commas; inside [ ], ${written} is two items`,
    };
  });
}

function findSlips(document: Document): { problems: SettingProblem[]; warnings: SettingProblem[] } {
  const [problems, warnings]: [SettingProblem[], SettingProblem[]] = [[], []];
  visit(document, {
    Map(_position, map, ancestors) {
      if (map.flow) problems.push(...cutValues(map, pathOf(ancestors)));
    },
    Seq(_position, list, ancestors) {
      if (list.flow) problems.push(...cutNumbers(list, pathOf(ancestors)));
    },
    Scalar(_position, scalar, ancestors) {
      // In a rule's `when: ! skill.readOnly`, YAML takes the "!" for a tag, which inverts the rule.
      if (scalar.tag?.startsWith('!') && pathOf(ancestors).at(-1) === 'when') {
        const message = 'YAML drops a "!" at the start. Put the expression in single quotes';
        problems.push({ path: pathOf(ancestors), message });
      }
      if (!isPlain(scalar) || !/^\d/.test(scalar.comment ?? '')) return;
      const message =
        'the value ends at " #", where a comment starts. To keep the rest, use quotes';
      warnings.push({ path: pathOf(ancestors), message });
    },
  });
  return { problems, warnings };
}

function keepAsTyped(document: Document): void {
  visit(document, {
    Scalar(position, scalar) {
      const { value, source = '' } = scalar;
      // The symbol is the merge key.
      if (typeof value === 'string' || typeof value === 'symbol') return;
      if (position === 'key') scalar.value = source;
      else if (value !== null) scalar.value = new Typed(source, value);
    },
  });
}

function isSameKey(one: unknown, other: unknown): boolean {
  return isScalar(one) && isScalar(other) && one.source === other.source && one.source !== '<<';
}

/** A carriage return alone ends a line in YAML, but the parser would read on past it. */
export const withLineFeeds = (text: string): string => text.replace(/\r+\n|\r/g, '\n');

const NEEDS_QUOTES = /\b(when|mask): /;

/** Throws a UserError. No message quotes a line, which may hold a secret. */
export function parseYaml(text: string, path: string): YamlTree {
  const lineCounter = new LineCounter();
  const options = { lineCounter, prettyErrors: false, merge: true, uniqueKeys: isSameKey };
  const document = parseDocument(withLineFeeds(text), options);
  const { problems, warnings } = findSlips(document);
  // YAML reads 1,000,000 as duplicate keys. Report the commas, which are the real cause.
  const error = document.errors.find(({ code }) => code !== 'DUPLICATE_KEY' || !problems.length);
  if (error) {
    const { line, col } = lineCounter.linePos(error.pos[0]);
    const source = withLineFeeds(text).split('\n')[line - 1] ?? '';
    const hint = NEEDS_QUOTES.test(source) ? '. Put expressions and patterns in single quotes' : '';
    const place = `Line ${line}, column ${col}`;
    throw new UserError(`${path} is not valid YAML. ${place}: ${error.message}${hint}`);
  }
  if (problems.length > 0) throw invalidSettings(path, problems);
  for (const { code, pos } of document.warnings) {
    if (code !== 'TAG_RESOLVE_FAILED') continue;
    const message = 'YAML drops a tag such as !env. Use quotes if the "!" is part of the value';
    warnings.push({ path: [`line ${lineCounter.linePos(pos[0]).line}`], message });
  }

  const lineOf = (at: PropertyKey[]): number => {
    const node = document.getIn(at, true);
    if (isNode(node) && node.range) return lineCounter.linePos(node.range[0]).line;
    return at.length > 0 ? lineOf(at.slice(0, -1)) : 1;
  };
  keepAsTyped(document);
  try {
    return {
      root: document.toJS({ mapAsMap: true, maxAliasCount: MAX_ALIASES }),
      warnings,
      lineOf,
    };
  } catch (error) {
    throw new UserError(`${path} is not valid YAML: ${(error as Error).message}`);
  }
}

function isInSchema(path: string[]): boolean {
  return path[path[0] === 'services' ? 4 : 2] === 'inputSchema';
}

/**
 * A tree as plain data, with each text passed through `onText`. Only a JSON Schema gets numbers and
 * booleans: elsewhere a secret such as 0123 must stay as typed.
 */
export function toPlain(
  node: unknown,
  onText: (text: string, path: string[]) => string,
  path: string[] = [],
): unknown {
  if (path.length > MAX_DEPTH) {
    throw new UserError(`${path.slice(0, 3).join('.')}: an alias stands inside its own anchor.`);
  }
  if (node instanceof Typed) return isInSchema(path) ? node.value : node.written;
  if (typeof node === 'string') return onText(node, path);
  if (Array.isArray(node)) return node.map((item, at) => toPlain(item, onText, [...path, `${at}`]));
  if (!(node instanceof Map)) return node;
  const keys = [...node.keys()].map(String);
  const values = [...node.values()].map((value, at) =>
    toPlain(value, onText, [...path, keys[at]!]),
  );
  return rememberOrder(Object.fromEntries(keys.map((key, at) => [key, values[at]])), keys);
}
