import type { z } from 'zod';
import { UserError } from './errors.js';

export interface SettingProblem {
  path: PropertyKey[];
  message: string;
}

const TYPE_NAMES: Record<string, string> = {
  string: 'a single value',
  array: 'a value or a list of values',
  object: 'keys with values',
  record: 'keys with values',
  map: 'keys with values',
};

/** Describes a wrong type in words that suit the author of a YAML file. */
const wording: z.core.$ZodErrorMap = (issue) => {
  if (issue.code !== 'invalid_type') return undefined;
  const expected = `expected ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
  return issue.input === undefined || issue.input === null ? `is missing; ${expected}` : expected;
};

function problemsOf(issue: z.core.$ZodIssue): SettingProblem[] {
  const { path, message } = issue;
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({ path: [...path, key], message }));
  }
  return [{ path, message: (issue.code === 'invalid_key' && issue.issues[0]?.message) || message }];
}

function showInvisible(key: PropertyKey): string {
  // An invisible character is the likeliest reason why a key that looks right is unknown.
  return String(key).replace(/\p{C}|[^\S ]/gu, (character) => {
    const codePoint = character.codePointAt(0) ?? 0;
    return `<U+${codePoint.toString(16).toUpperCase().padStart(4, '0')}>`;
  });
}

export function problemLine({ path, message }: SettingProblem): string {
  return `${path.map(showInvisible).join('.') || '(top level)'}: ${showInvisible(message)}`;
}

export function invalidSettings(source: string, problems: SettingProblem[]): UserError {
  const lines = new Set(problems.map((problem) => `  ${problemLine(problem)}`));
  return new UserError([`${source} is not valid:`, ...lines].join('\n'));
}

/** Parses `input`, or throws a UserError that lists every problem under its key's path. */
export function validate<T extends z.ZodType>(
  schema: T,
  input: unknown,
  source: string,
  explain = (problem: SettingProblem) => problem,
) {
  const result = schema.safeParse(input, { error: wording });
  if (result.success) return result.data;
  throw invalidSettings(source, result.error.issues.flatMap(problemsOf).map(explain));
}
